// The scans on arrays: fused calls of those on tensors.

#include "tilefold/scan.h"

#include <fmt/format.h>

#include "api/library_call.h"

namespace tilefold {
namespace {

std::vector<Array> call_scan(Cumulative kind, bool has_indices, const View& x, const ScanArgs& args,
                             const MaybeOut& out) {
  std::vector<Argument> arguments = {x};
  if (args.where) arguments.emplace_back(*args.where);
  if (args.reset) arguments.emplace_back(*args.reset);
  if (args.initial) arguments.push_back(*args.initial);
  const TensorScanArgs fixed{
      .axis = args.axis, .dtype = args.dtype, .reverse = args.reverse, .exclusive = args.exclusive};
  const auto body = [=, has_where = args.where.has_value(), has_reset = args.reset.has_value()](const Tensors& t) {
    TensorScanArgs traced = fixed;
    auto next = t.begin() + 1;
    if (has_where) traced.where = *next++;
    if (has_reset) traced.reset = *next++;
    if (next != t.end()) traced.initial = *next;
    if (!has_indices) return Tensors{apply(kind, t[0], traced)};
    const auto [values, indices] = with_indices(kind, t[0], traced);
    return Tensors{values, indices};
  };
  const std::string form = fmt::format("{} {} {} {} {} {} {}", args.axis ? std::to_string(*args.axis) : "flat",
                                       args.dtype ? name_of(*args.dtype) : "", args.reverse, args.exclusive,
                                       args.where.has_value(), args.reset.has_value(), has_indices);
  return library_call(name_of(kind), form, body, arguments, out);
}

}  // namespace

Array apply(Cumulative kind, const View& x, const ScanArgs& args, const MaybeOut& out) {
  return call_scan(kind, false, x, args, out)[0];
}

std::pair<Array, Array> with_indices(Cumulative kind, const View& x, const ScanArgs& args) {
  const std::vector<Array> results = call_scan(kind, true, x, args, {});
  return {results[0], results[1]};
}

Array linear_recurrence(const Argument& a, const View& b, const BasicRecurrenceArgs<Argument>& args,
                        const MaybeOut& out) {
  std::vector<Argument> arguments = {a, b};
  if (args.initial) arguments.push_back(*args.initial);
  const auto body = [axis = args.axis, reverse = args.reverse](const Tensors& t) {
    return Tensors{linear_recurrence(
        t[0], t[1], {.axis = axis, .reverse = reverse, .initial = t.size() > 2 ? std::optional(t[2]) : std::nullopt})};
  };
  return library_call("linear_recurrence", fmt::format("{} {}", args.axis, args.reverse), body, arguments, out)[0];
}

}  // namespace tilefold
