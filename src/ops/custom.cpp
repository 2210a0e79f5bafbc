#include "ops/custom.h"

#include <algorithm>

#include "graph/custom_definition.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/pullback.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

using Map = CustomDefinition::Map;
using Maps = std::vector<Map>;

/// An order that every map follows, if there is one.
std::string ordered_letters(const Maps& maps) {
  std::string left;
  for (const Map& map : maps) {
    for (const char letter : map.letters) {
      if (std::ranges::count(left, letter) == 0) left += letter;
    }
  }
  const auto may_come_next = [&](char letter) {
    return std::ranges::all_of(maps, [&](const Map& map) {
      const size_t place = map.letters.find(letter);
      return place == std::string::npos || map.letters.find_first_of(left) == place;
    });
  };
  std::string order;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(left, may_come_next);
    order += next == left.end() ? left[0] : *next;
    std::erase(left, order.back());
  }
  return order;
}

/// Links each dimension of each operand to an axis.
class DimensionAnalysis {
 public:
  DimensionAnalysis(std::shared_ptr<const CustomDefinition> op, const Tensors& inputs)
      : use_{.op = std::move(op), .input_count = std::ssize(inputs)},
        inputs_(inputs),
        maps_(use_.op->inputs.value_or(Maps(inputs.size(), {.is_known = false}))) {}

  CustomUse analyse() && {
    const CustomDefinition& op = *use_.op;
    check_inputs();
    for (int64_t axis = 0; axis < use_.batch_rank; ++axis) add_axis(CustomUse::kBatch, false);
    for (const char letter : ordered_letters(concat(maps_, op.results)))
      add_axis(letter, std::ranges::count(op.args.reduction, letter) > 0);

    if (!op.inputs) note("it has no signature, so its indexing maps are missing");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Map& map = maps_[i];
      const AxisSet axes = axes_of(map.is_known ? map.letters : std::string(inputs_[i].rank(), CustomUse::kUnmapped));
      use_.arguments.push_back({dtype_of_input(i), axes, inputs_[i].rank() - static_cast<int64_t>(axes.count())});
      if (!map.is_known) note(fmt::format("its indexing maps are incomplete: input {} has none", i));
    }
    for (int64_t i = 0; i < std::ssize(op.results); ++i) add_result(i);
    if (op.args.scratch_bytes > 0) use_.arguments.push_back({DType::UInt8, add_axis(CustomUse::kScratch, true)});
    if (op.args.sync_slots > 0) use_.arguments.push_back({DType::Int32, add_axis(CustomUse::kSlots, true)});
    return std::move(use_);
  }

 private:
  void note(std::string obstacle) {
    if (use_.obstacle.empty()) use_.obstacle = std::move(obstacle);
  }

  void check_inputs() {
    const CustomArgs& args = use_.op->args;
    const size_t expected = !use_.op->inputs && args.in_dtypes.size() > 1 ? args.in_dtypes.size() : maps_.size();
    if (inputs_.size() != expected)
      fail<TypeError>("{} takes {}, and was given {}", args.name, counted(expected, "input"), inputs_.size());
    if (inputs_.empty() || use_.input_count + std::ssize(use_.op->results) > kMaxCustomOperands)
      fail<TypeError>("{} was given {} inputs; expected one or more, and at most {} with the results", args.name,
                      inputs_.size(), kMaxCustomOperands);
    if (!args.in_place.empty() && args.in_place.rbegin()->first >= use_.input_count)
      fail<TypeError>("{} updates input {} in place, and was not given it", args.name, args.in_place.rbegin()->first);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const int64_t spare = inputs_[i].rank() - std::ssize(maps_[i].letters);
      if (maps_[i].is_known && (spare < 0 || (spare > 0 && !maps_[i].is_batched))) {
        fail<ValueError>("input {} of {} has {}, and its map is '{}'", i, args.name,
                         counted(inputs_[i].rank(), "dimension"), maps_[i].to_string());
      }
      if (maps_[i].is_batched) use_.batch_rank = std::max(use_.batch_rank, spare);
    }
  }

  AxisSet add_axis(char letter, bool is_reduced) {
    if (use_.rank() == kMaxRank) fail<ValueError>("{} has more than {} axes", use_.op->args.name, kMaxRank);
    use_.reduced[use_.rank()] = is_reduced;
    use_.letters += letter;
    return AxisSet().set(use_.rank() - 1);
  }

  /// A letter that is out of turn takes a new axis, so that every operand's axes ascend.
  AxisSet axes_of(std::string_view letters) {
    AxisSet axes;
    for (size_t i = 0; i < letters.size(); ++i) {
      const size_t axis = use_.letters.find(letters[i]);
      const bool is_in_turn = letters[i] != CustomUse::kUnmapped && (axes >> axis).none();
      axes |= is_in_turn ? AxisSet().set(axis) : add_axis(letters[i], true);
      if (is_in_turn || letters[i] == CustomUse::kUnmapped) continue;
      note(
          fmt::format("the map '{}' has a {} axis", letters, letters.find(letters[i]) < i ? "repeated" : "transposed"));
    }
    return axes;
  }

  DType dtype_of_input(size_t i) const {
    const std::vector<DType>& declared = use_.op->args.in_dtypes;
    const Tensor& input = inputs_[i];
    if (declared.empty())
      return input.is_weak() && is_float(input.dtype()) ? compute_dtype(common_dtype(inputs_)) : input.dtype();
    const DType dtype = declared[i % declared.size()];
    if (!keeps_kind(input.dtype(), dtype)) {
      fail<TypeError>("input {} of {} is {}; expected {}", i, use_.op->args.name, name_of(input.dtype()),
                      name_of(dtype));
    }
    return dtype;
  }

  DType dtype_of_result(int64_t i) const {
    const CustomArgs& args = use_.op->args;
    if (!args.out_dtypes.empty()) return args.out_dtypes[i % args.out_dtypes.size()];
    if (args.in_dtypes.empty()) return common_dtype(inputs_);
    DType common = DType::Bool;
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (input == 0 || inputs_[input].rank() > 0) common = promote(common, use_.arguments[input].dtype);
    }
    return common;
  }

  void add_result(int64_t i) {
    const CustomArgs& args = use_.op->args;
    const Map& map = use_.op->results[i];
    const AxisSet axes = map.is_known ? axes_of(map.letters) : use_.arguments[0].axes;
    CustomUse::Argument result{dtype_of_result(i), axes, use_.batch_rank};
    for (const auto& [input, tied] : args.in_place) {
      if (tied != i) continue;
      const CustomUse::Argument& source = use_.arguments[input];
      if (source.axes.none())
        fail<ValueError>("input {} of {} is a scalar, and is not updated in place", input, args.name);
      if (!args.out_dtypes.empty() && result.dtype != source.dtype)
        fail<TypeError>("input {} of {} is {}, and its result {}", input, args.name, name_of(source.dtype),
                        name_of(result.dtype));
      result = {source.dtype, source.axes, use_.batch_rank};
    }
    use_.arguments.push_back(result);

    if (!map.is_known) note(fmt::format("its indexing maps are incomplete: result {} has none", i));
    for (int64_t axis = use_.batch_rank; axis < use_.rank(); ++axis) {
      if (!use_.reduced[axis] && !result.axes[axis])
        note(fmt::format("its outputs are mismatched: result {} lacks the parallel axis '{}'", i, use_.letters[axis]));
    }
  }

  CustomUse use_;
  const Tensors& inputs_;
  Maps maps_;
};

struct CallBody {
  static constexpr std::string_view kName = "custom";
  static constexpr OperationKind kKind = OperationKind::Call;

  TensorTypes infer() const {
    std::vector<Dims> shapes;
    shapes.reserve(inputs.size());
    for (const Tensor& input : inputs) shapes.push_back(shape_of(input));
    const Dims space = use->space_of(shapes);
    TensorTypes types;
    for (int64_t i = use->input_count; types.size() < use->op->results.size(); ++i)
      types.push_back({use->arguments[i].dtype, use->shape_of(i, space)});
    return types;
  }

  Terms lower(Lowering& to) const {
    Terms operands;
    for (const Tensor& input : inputs) {
      const DType dtype = use->arguments[operands.size()].dtype;
      // A half that is still held in float32 is rounded here.
      operands.push_back(to[input].dtype == dtype ? to[input] : to.graph().cast(to.promoted(input, dtype), dtype));
    }
    return to.graph().custom(use, operands);
  }

  void pull_back(Pullback& back) const {
    const CustomArgs& args = use->op->args;
    if (!args.gradient)
      fail<TypeError>("the custom operation {} has no gradient; declare one with `gradient`", args.name);
    Tensors results;
    Tensors cotangents;
    for (int64_t i = 0; const TensorType& type : infer()) {
      results.push_back(unrounded_as(back.result(i), type.dtype));
      cotangents.push_back(unrounded_as(back.cotangent(i++), type.dtype));
    }
    const Cotangents gradients = args.gradient(inputs, results, cotangents);
    if (gradients.size() != inputs.size()) {
      fail<ValueError>("the gradient of {} gives {} for {}", args.name, counted(std::ssize(gradients), "value"),
                       counted(std::ssize(inputs), "input"));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Tensor>& gradient = gradients[i];
      if (!gradient || !back.wants(inputs[i])) continue;
      if (!broadcasts_to(shape_of(inputs[i]), shape_of(*gradient))) {
        fail<ValueError>("the gradient of {} has shape {} for input {}; expected {}", args.name,
                         tuple_text(shape_of(*gradient)), i, tuple_text(shape_of(inputs[i])));
      }
      back.add_summed(inputs[i], *gradient);
    }
  }

  std::shared_ptr<const CustomUse> use;
  Tensors inputs;
};

}  // namespace

Tensors apply(const std::shared_ptr<const CustomDefinition>& op, const Tensors& inputs) {
  const auto use = std::make_shared<const CustomUse>(DimensionAnalysis(op, inputs).analyse());
  const auto is_traced = [](const Tensor& input) { return Operation::of(input)->trace() != nullptr; };
  // No trace would hear of it, so its effects would be lost.
  if (op->args.side_effects && std::ranges::none_of(inputs, is_traced))
    fail<TypeError>("{} has side effects, so an input must depend on an argument of the function", op->args.name);
  return record_all(CallBody{use, inputs});
}

}  // namespace tilefold
