#include <algorithm>

#include "backend/ascend/codegen/geometry.h"
#include "backend/ascend/plan/device_tiling.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

std::string extent_name(size_t extent) { return fmt::format("n{}", extent); }

std::string shape_text(const OpenProgram& open, const Dims& shape) {
  return '{' +
         comma_separated(shape,
                         [&](int64_t extent) {
                           const Monomial size = open.monomial(extent);
                           if (size.extents.empty() || (size.coefficient == 1 && size.extents.size() == 1))
                             return product_text(size);
                           // Unlike `*`, this keeps an unknown extent unknown.
                           return fmt::format("kit::Dims{{{}, {}}}.Product()", size.coefficient,
                                              comma_separated(size.extents, extent_name));
                         }) +
         '}';
}

/// An axis of one element is dropped, and a lone A axis then needs padding. So may the A axis that is moved last.
int64_t most_pattern_axes(const DeviceStage& stage) {
  const int64_t rank = pattern_rank(stage);
  if (stage.custom) return rank;
  const bool has_a_axis = std::cmp_less(stage.reduced.count(), stage.shape.size());
  return std::min<int64_t>(std::max<int64_t>(rank, has_a_axis ? 3 : 2) + (stage.scan && stage.is_sequential ? 2 : 0),
                           kMaxPatternAxes);
}

}  // namespace

std::vector<const DeviceStage*> all_stages(const DeviceProgram& program) {
  std::vector<const DeviceStage*> stages;
  stages.reserve(program.stages.size() + 1);
  for (const DeviceStage& stage : program.stages) stages.push_back(&stage);
  if (program.resident) stages.push_back(&*program.resident);
  return stages;
}

std::string product_text(const Monomial& product) {
  std::string text = product.coefficient == 1 && !product.extents.empty() ? "" : std::to_string(product.coefficient);
  for (const size_t extent : product.extents) text += (text.empty() ? "" : " * ") + extent_name(extent);
  return text;
}

Geometry fixed_axes_geometry(const Graph& graph, const OpenProgram& open) {
  Geometry geometry;
  for (const FreeExtent& extent : open.extents) {
    const std::string& name = geometry.factors.emplace_back(extent_name(geometry.factors.size()));
    geometry.declarations.push_back(
        {name, fmt::format("const int64_t {} = args.inputs[{}].shape[{}];", name, extent.input, extent.axis)});
  }
  for (const Buffer& buffer : open.program.streaming.buffers)
    geometry.shapes.push_back(shape_text(open, buffer.spec.shape));
  for (const int64_t extent : open.program.streaming.extents) geometry.extents.push_back(open.monomial(extent));

  const auto text_of = [&](int64_t value) { return product_text(open.monomial(value)); };
  for (const DeviceStage* stage : all_stages(open.program)) {
    Geometry::Space space{shape_text(open, stage->shape), fmt::format("{:#b}", stage->reduced.to_ulong()), {}, {}};
    for (const DeviceOperand& operand : stage->operands) {
      space.strides.push_back('{' + comma_separated(operand.strides, text_of) + '}');
      space.offsets.push_back(text_of(operand.offset));
    }
    geometry.spaces.push_back(std::move(space));
    geometry.max_pattern_rank = std::max(geometry.max_pattern_rank, most_pattern_axes(*stage));
  }

  for (const Node& node : graph.nodes()) {
    const auto* reduce = node.as<ReduceNode>();
    if (reduce == nullptr || !reduce->if_empty) continue;
    for (const int64_t axis : list_of(reduce->axes)) {
      for (const size_t extent : open.monomial(open.binding[node.operands[0]].shape[axis]).extents)
        geometry.conditions.push_back(
            {extent_name(extent) + " != 0", reduce->label + " has no elements, and no identity"});
    }
  }
  return geometry;
}

}  // namespace tilefold::ascend
