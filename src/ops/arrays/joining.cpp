// Concatenation, and the arrays that are made of it.

#include "ops/arrays/joining.h"

#include <algorithm>

#include "graph/shape_rules.h"
#include "ops/arrays/gather.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/building.h"

namespace tilefold {
namespace {

struct Concatenate {
  static constexpr std::string_view kName = "concatenate";

  DType dtype() const {
    DType common = parts[0].dtype();
    for (const Tensor& part : parts) common = promote(common, part.dtype());
    return common;
  }

  TensorType infer() const {
    std::vector<Dims> shapes(parts.size());
    std::ranges::transform(parts, shapes.begin(), shape_of);
    return {dtype(), concatenated_shape(shapes, axis)};
  }
  Term lower(Lowering& to) const {
    // Halves are widened only if some part is held so already.
    const bool is_exact = std::ranges::all_of(parts, [&](const Tensor& part) { return to[part].dtype == dtype(); });
    Terms terms;
    for (const Tensor& part : parts)
      terms.push_back(to.graph().cast(to[part], is_exact ? dtype() : compute_dtype(dtype())));
    return to.graph().concatenate(terms, axis);
  }
  void pull_back(Pullback& back) const {
    Tensor start = 0;
    for (const Tensor& part : parts) {
      const Tensor stop = start + part.extent(axis);
      if (back.wants(part)) back.add(part, slice(back.cotangent(), axis, start, stop));
      start = stop;
    }
  }

  Tensors parts;
  int64_t axis = 0;
};

/// For a padding that is wider than the array: the index that each element of the result comes from.
Tensor periodic_indices(const Tensor& length, const PadArgs& args) {
  const Tensor positions = arange(length + args.before + args.after) - args.before;
  if (args.mode == Padding::Wrap) return positions % length;
  const int64_t repeated = args.mode == Padding::Symmetric ? 1 : 0;
  const Tensor period = maximum(2 * (length - 1 + repeated), 1);
  const Tensor phase = positions % period;
  return where(phase < length, phase, period - repeated - phase);
}

/// The two ends of a padding.
std::pair<Tensor, Tensor> margins_of(const Tensor& x, int64_t axis, const PadArgs& args) {
  const auto mirrored = [&](const Tensor& start, const Tensor& stop) {
    return slice(slice(x, axis, start, stop), axis, {}, {}, -1);
  };
  const Tensor length = x.extent(axis);
  const auto [before, after] = std::pair(args.before, args.after);
  switch (args.mode) {
    case Padding::Constant:
      return {stretched(astype(args.value_before, x.dtype()), x, axis, before),
              stretched(astype(args.value_after, x.dtype()), x, axis, after)};
    case Padding::Edge:
      return {stretched(slice(x, axis, 0, 1), x, axis, before), stretched(slice(x, axis, -1), x, axis, after)};
    case Padding::Reflect: return {mirrored(1, before + 1), mirrored(length - after - 1, length - 1)};
    case Padding::Symmetric: return {mirrored(0, before), mirrored(length - after, length)};
    case Padding::Wrap: return {slice(x, axis, length - before), slice(x, axis, 0, after)};
  }
  unreachable();
}

/// `x` with `part` in place of an interval along one axis.
Tensor with_interval(const Tensor& x, int64_t axis, const Interval& interval, const Tensor& part) {
  const Tensor length = x.extent(axis);
  const Tensor count = part.extent(axis);
  const int64_t step = guarded_value(interval.step).cast(DType::Int64).as_signed();
  Tensor first = step > 0 ? Tensor(0) : length - 1;
  if (interval.start)
    first =
        clip(where(*interval.start < 0, *interval.start + length, *interval.start), 0, step > 0 ? length : length - 1);
  if (std::abs(step) == 1) {
    const Tensor begin = step > 0 ? first : first + 1 - count;
    return concatenate({slice(x, axis, 0, begin), slice(part, axis, {}, {}, step), slice(x, axis, begin + count)},
                       axis);
  }
  if (holds_in_this_call(count == 0)) return x;
  const Tensor offsets = arange(length) - first;
  const Tensor indices = floor_divide(offsets, step);
  const Tensor is_replaced = indices * step == offsets && indices >= 0 && indices < count;
  return where(along_axis(is_replaced, axis, x.rank()), take_unchecked(part, indices, axis), x);
}

Tensor with_part_from(const Tensor& x, std::span<const Interval> intervals, int64_t axis, const Tensor& values) {
  if (axis == std::ssize(intervals)) return broadcast_like(values, x, "the assigned array");
  const auto& [start, stop, step] = intervals[axis];
  if (!start && !stop && holds_in_this_call(step == 1)) return with_part_from(x, intervals, axis + 1, values);
  return with_interval(x, axis, intervals[axis],
                       with_part_from(slice(x, axis, start, stop, step), intervals, axis + 1, values));
}

}  // namespace

Tensor among_zeros(const Tensor& like, int64_t axis, const Interval& interval, const Tensor& part) {
  const int64_t step = guarded_value(interval.step).cast(DType::Int64).as_signed();
  const Tensor count = part.extent(axis);
  Tensor dense = part;
  if (std::abs(step) > 1 && holds_in_this_call(count > 1)) {
    Tensors shape = extents_of(part);
    shape[axis] = count * std::abs(step);
    dense = reshape(pad(expand_dims(part, axis + 1), axis + 1, {.after = std::abs(step) - 1}), shape);
    dense = slice(dense, axis, 0, (count - 1) * std::abs(step) + 1);
  }
  return with_interval(working_zeros(like), axis, {.start = interval.start, .step = step > 0 ? 1 : -1},
                       astype(dense, like.dtype()));
}

Tensor concatenate(const Tensors& parts, int64_t axis) {
  if (parts.empty()) throw ValueError("there is no array to join");
  for (const Tensor& part : parts) {
    if (part.rank() != parts[0].rank())
      fail<ValueError>("arrays of {} and {} dimensions cannot be joined", parts[0].rank(), part.rank());
  }
  return record(Concatenate{parts, normalize_axis(axis, parts[0].rank())});
}

Tensor stack(const Tensors& parts, int64_t axis) {
  Tensors slabs(parts.size());
  std::ranges::transform(parts, slabs.begin(), [&](const Tensor& part) { return expand_dims(part, axis); });
  return concatenate(slabs, axis);
}

Tensor pad(const Tensor& x, int64_t axis, const PadArgs& args) {
  axis = normalize_axis(axis, x.rank());
  const int64_t widest = std::max(args.before, args.after);
  if (std::min(args.before, args.after) < 0) throw ValueError("the width of a padding is negative");
  if (widest == 0) return x;
  const Tensor length = x.extent(axis);
  if (args.mode != Padding::Constant)
    require(length > 0, "elements lie along an axis, which only a constant can pad", length);
  const bool is_periodic = args.mode != Padding::Constant && args.mode != Padding::Edge;
  if (is_periodic && holds_in_this_call(length <= widest))
    return take_unchecked(x, periodic_indices(length, args), axis);
  const auto [before, after] = margins_of(x, axis, args);
  return concatenate({before, x, after}, axis);
}

Tensor roll(const Tensor& x, const Tensor& shift, int64_t axis) {
  example_integer(shift, "the shift");
  const Tensor length = x.extent(axis);
  const Tensor kept = length - astype(shift, DType::Int64) % length;
  return concatenate({slice(x, axis, kept), slice(x, axis, 0, kept)}, axis);
}

Tensor with_part(const Tensor& x, const std::vector<Interval>& intervals, const Tensor& values) {
  if (std::ssize(intervals) > x.rank())
    fail<ValueError>("there are {} for {}", counted(std::ssize(intervals), "interval"), counted(x.rank(), "dimension"));
  return with_part_from(x, intervals, 0, astype(values, x.dtype()));
}

}  // namespace tilefold
