// Sorts, order statistics and higher moments on arrays: fused calls of those on tensors.

#include "api/operand_list.h"
#include "support/text.h"
#include "tilefold/sorting.h"

namespace tilefold {
namespace {

Array sorted_array(std::string_view name, Tensor (*function)(const Tensor&, const BasicSortArgs<Tensor>&),
                   const View& x, const BasicSortArgs<View>& args, const MaybeOut& out) {
  OperandList operands{x};
  const auto body = [function, where = operands.add(args.where), axis = args.axis,
                     descending = args.descending](const Tensors& t) {
    return function(t[0], {.axis = axis, .descending = descending, .where = where.in(t)});
  };
  return operands.call(name, fmt::format("{} {}", args.axis, args.descending), body, out);
}

}  // namespace

Array summarize(Summary summary, const View& x, const SummaryArgs& args, const MaybeOut& out) {
  OperandList operands{x};
  const auto ddof = operands.add(args.ddof);
  const auto where = operands.add(args.where);
  const auto with = operands.add(args.with);
  const auto body = [=, axis = args.axis, keepdims = args.keepdims, skips_nan = args.skips_nan](const Tensors& t) {
    return summarize(summary, t[0],
                     {.axis = axis,
                      .keepdims = keepdims,
                      .ddof = ddof.in(t),
                      .where = where.in(t),
                      .skips_nan = skips_nan,
                      .with = with(t)});
  };
  return operands.call(fmt::format("{}{}", args.skips_nan ? "nan" : "", name_of(summary)),
                       fmt::format("{} {} {}", args.keepdims, args.axis.all, tuple_text(args.axis.list)), body, out);
}

Array sort(const View& x, const BasicSortArgs<View>& args, const MaybeOut& out) {
  return sorted_array("sort", sort, x, args, out);
}

Array argsort(const View& x, const BasicSortArgs<View>& args, const MaybeOut& out) {
  return sorted_array("argsort", argsort, x, args, out);
}

std::pair<Array, Array> top_k(const View& x, int64_t k, const BasicTopArgs<View>& args) {
  OperandList operands{x, k};
  const auto body = [where = operands.add(args.where), axis = args.axis, largest = args.largest](const Tensors& t) {
    const auto [values, positions] = top_k(t[0], t[1], {.axis = axis, .largest = largest, .where = where.in(t)});
    return Tensors{values, positions};
  };
  const std::vector<Array> best = operands.call_all("top_k", fmt::format("{} {}", args.axis, args.largest), body);
  return {best[0], best[1]};
}

}  // namespace tilefold
