#include "backend/cpu/form.h"

#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// Up to this step, loading whole vectors and dropping the elements in between beats a gather.
constexpr int64_t kMostShuffledStep = 4;
/// Shuffles within this many bytes are the cheap ones.
constexpr int64_t kPieceBytes = 16;

Access access_for(const Axis& axis, int64_t operand, int64_t item_bytes, int64_t least_step, int64_t most_step) {
  const int64_t stride = axis.stride_bytes[operand];
  const int64_t step = stride / item_bytes;
  // With one element any step will do, and this one shares its code with dense arrays.
  if (axis.extent == 1 && stride != 0) return {1};
  if (stride % item_bytes != 0 || step < least_step || step > most_step) return {};
  return {step};
}

Access element_access(const Problem& problem, const Form& form, int64_t operand) {
  const int64_t item_bytes = bytes_of(problem.kernel->operands[operand].dtype);
  const Axis& lanes = problem.layout.axes[lane_axis(problem, form)];
  const Axis& run = problem.layout.axes[problem.order.run_axis];
  if (form.is_across() && run.stride_bytes[operand] == item_bytes && &run == &problem.layout.axes.back()) {
    if (form.run && *form.run <= kTinyRun && lanes.stride_bytes[operand] == *form.run * item_bytes) {
      return {.step = form.run, .is_interleaved = true};
    }
    const int64_t piece =
        floor_power_of_two(std::min({run.extent, form.leaf_steps, form.width, kPieceBytes / item_bytes}));
    if (piece > 1 && lanes.stride_bytes[operand] != 0) return {.piece = piece};
  }
  return access_for(lanes, operand, item_bytes, -1, kMostShuffledStep);
}

/// A step down the columns takes a whole cache line, unless they are fewer or its chains would not fit in registers.
int64_t across_bytes(const Problem& problem, const Target& target) {
  const Layout& layout = problem.layout;
  if (layout.ends_reduced()) return target.vector_bytes;
  const int64_t most =
      leaf_scalars(*problem.kernel) == 1 ? std::min(2 * target.vector_bytes, kCacheLineBytes) : target.vector_bytes;
  const int64_t columns = layout.axes.back().extent;
  if (columns > kSmallExtent) return most;
  return std::min(most, ceil_power_of_two(std::max<int64_t>(columns, 4)) * lane_bytes(*problem.kernel));
}

std::string describe(const Access& access) {
  if (access.piece > 0) return fmt::format("transposed {}", access.piece);
  if (!access.step) return "strided";
  return fmt::format("{} {}", access.is_interleaved ? "interleaved" : "step", *access.step);
}

}  // namespace

std::string Form::to_string() const {
  return fmt::format("lanes {}, width {}, period {}, leaf steps {}, run {}; elements: {}; outputs: {}", lanes, width,
                     period, leaf_steps, run ? std::to_string(*run) : "any", comma_separated(element_access, describe),
                     comma_separated(output_access, describe));
}

int64_t lane_axis(const Problem& problem, const Form& form) {
  return form.is_across() || form.period > 1 ? problem.layout.innermost_a() : problem.order.run_axis;
}

Form choose_form(const Problem& problem, const Target& target) {
  const auto& [kernel, layout, order] = problem;
  Form form;
  form.lanes = order.lanes;
  form.leaf_steps = order.leaf_steps;
  form.width = form.is_across() ? across_bytes(problem, target) / lane_bytes(*kernel) : order.lanes;
  if (!form.is_across() && has_packed_columns(layout, order.run_axis)) form.period = layout.axes.back().extent;
  const int64_t run = layout.axes[order.run_axis].extent;
  if (order.run_axis == layout.rank() - 1 && run <= std::min(kSmallExtent, order.leaf_elements())) form.run = run;

  const FoldThenStore sweeps = FoldThenStore::of(*kernel);
  for (int64_t i = 0; i < std::ssize(kernel->operands); ++i) {
    const Operand& operand = kernel->operands[i];
    form.element_access.push_back(sweeps.elements.loads(i) ? element_access(problem, form, i) : Access{0});
    const bool is_lone_output = operand.is_output && layout.output_count == 1;
    form.output_access.push_back(
        is_lone_output ? Access{1} : access_for(layout.output_axes.back(), i, bytes_of(operand.dtype), 0, 1));
  }
  return form;
}

}  // namespace tilefold::cpu
