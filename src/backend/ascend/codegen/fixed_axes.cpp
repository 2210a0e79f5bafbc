#include <algorithm>

#include "backend/ascend/codegen/geometry.h"
#include "backend/ascend/plan/vector_tiling.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

std::string shape_text(const Extents& shape) {
  const auto size_text = [](const Extent& size) {
    if (size.is_number() || size.as_symbol()) return extent_text(size);
    // In CANN's shape inference an unknown extent is -1. Unlike `*`, this keeps it unknown.
    const auto [coefficient, symbols] = size.monomial();
    return fmt::format("kit::Dims{{{}, {}}}.Product()", coefficient, comma_separated(symbols, symbol_name));
  };
  return '{' + comma_separated(shape, size_text) + '}';
}

/// The largest pattern that any call can give the stage. If axes of one element are dropped, a lone A axis is padded
/// to three. A sequential scan moves an A axis last, which may add two more.
int64_t max_pattern_axes(const VectorStage& stage) {
  const int64_t rank = pattern_rank(stage);
  if (stage.is<CustomLoop>() || stage.is<ProductLoop>()) return rank;
  // The hints may give fewer axes than other extents do: with two A axes, putting an R axis last takes four.
  const int64_t a_axes = stage.shape.size() - static_cast<int64_t>(stage.reduced.count());
  const int64_t least = 2 + std::min<int64_t>(a_axes, 2);
  return std::min<int64_t>(std::max(rank, least) + (stage.is_sequential ? 2 : 0), kMaxPatternAxes);
}

Geometry::Space space_of(const VectorStage& stage) {
  Geometry::Space space{shape_text(stage.shape), fmt::format("{:#b}", stage.reduced.to_ulong()), {}, {}};
  for (const VectorOperand& operand : stage.operands) {
    space.strides.push_back('{' + comma_separated(operand.strides, extent_text) + '}');
    space.offsets.push_back(extent_text(operand.offset));
  }
  return space;
}

}  // namespace

Geometry fixed_axes_geometry(const Graph& graph, const OpenProgram& open) {
  Geometry geometry;
  for (const OpenExtent& extent : open.extents) {
    const std::string& name = geometry.factors.emplace_back(symbol_name({std::ssize(geometry.factors)}));
    geometry.declarations.push_back(
        {name, fmt::format("const int64_t {} = args.inputs[{}].shape[{}];", name, extent.input, extent.axis)});
  }
  geometry.extents = open.program.plain().program.extents;
  for (const Version& version : open.program.versions) {
    auto& [shapes, spaces] = geometry.versions.emplace_back();
    for (const Buffer& buffer : version.program.buffers) shapes.push_back(shape_text(buffer.extents()));
    for (const VectorStage& stage : version.stages) {
      spaces.push_back(space_of(stage));
      geometry.max_pattern_rank = std::max(geometry.max_pattern_rank, max_pattern_axes(stage));
    }
  }

  for (const auto& [holds, message] : conditions_on_extents(graph, open.binding))
    geometry.conditions.push_back({holds, message});
  return geometry;
}

}  // namespace tilefold::ascend
