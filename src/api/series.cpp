// Windows, fills and groups on arrays: fused calls of those on tensors.

#include "tilefold/series.h"

#include <fmt/format.h>

#include "api/operand_list.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

/// Labels that a call will refuse have none.
int64_t groups_in(const View& labels) {
  if (!is_integer(labels.dtype) || labels.size() == 0 || labels.device.is_cuda()) return 0;
  const auto body = [](const Tensors& t) { return Tensors{astype(max(t[0]), DType::Float64)}; };
  const auto largest = library_call("largest label", "", body, {labels}, {})[0].item<double>();
  if (largest >= 0x1p53) fail<ValueError>("the largest label is {}, and so many groups cannot be held", largest);
  return std::max<int64_t>(static_cast<int64_t>(largest) + 1, 0);
}

}  // namespace

Array moving(Summary summary, const View& x, int64_t window, const MoveArgs& args, const MaybeOut& out) {
  OperandList operands{x, window};
  const auto min_count = operands.add(args.min_count);
  const auto ddof = operands.add(args.ddof);
  const auto where = operands.add(args.where);
  const auto with = operands.add(args.with);
  const auto body = [=, axis = args.axis, center = args.center](const Tensors& t) {
    return moving(summary, t[0], t[1],
                  {.min_count = min_count.in(t),
                   .axis = axis,
                   .ddof = ddof.in(t),
                   .center = center,
                   .where = where.in(t),
                   .with = with(t)});
  };
  return operands.call(fmt::format("move_{}", name_of(summary)), fmt::format("{} {}", args.axis, args.center), body,
                       out);
}

Array decaying(Summary summary, const View& x, const Argument& alpha, const BasicDecayArgs<double>& args,
               const MaybeOut& out) {
  OperandList operands{x, alpha};
  const auto min_weight = operands.add(args.min_weight);
  const auto ddof = operands.add(args.ddof);
  const auto with = operands.add(args.with);
  const auto body = [=, axis = args.axis, adjust = args.adjust](const Tensors& t) {
    return decaying(
        summary, t[0], t[1],
        {.axis = axis, .min_weight = min_weight.in(t), .adjust = adjust, .ddof = ddof.in(t), .with = with(t)});
  };
  return operands.call(fmt::format("move_exp_{}", name_of(summary)), fmt::format("{} {}", args.axis, args.adjust), body,
                       out);
}

Array fill_gaps(const View& x, const BasicFillArgs<int64_t>& args, const MaybeOut& out) {
  OperandList operands{x};
  const auto body = [limit = operands.add(args.limit), axis = args.axis, reverse = args.reverse](const Tensors& t) {
    return fill_gaps(t[0], {.limit = limit.in(t), .axis = axis, .reverse = reverse});
  };
  return operands.call(args.reverse ? "bfill" : "ffill", std::to_string(args.axis), body, out);
}

Array grouped(Summary summary, const View& x, const View& labels, const GroupArgs& args, const MaybeOut& out) {
  OperandList operands{x, labels};
  const auto ddof = operands.add(args.ddof);
  const auto where = operands.add(args.where);
  const auto with = operands.add(args.with);
  const int64_t groups = args.num_groups ? *args.num_groups : groups_in(labels);
  const auto body = [=, axis = args.axis](const Tensors& t) {
    return grouped(summary, t[0], t[1],
                   {.num_groups = groups, .axis = axis, .ddof = ddof.in(t), .where = where.in(t), .with = with(t)});
  };
  return operands.call(fmt::format("group_{}", name_of(summary)),
                       fmt::format("{} {} {}", groups, args.axis.all, tuple_text(args.axis.list)), body, out);
}

Array group_cumsum(const View& x, const View& labels, const BasicGroupScanArgs<View>& args, const MaybeOut& out) {
  OperandList operands{x, labels};
  const auto body = [where = operands.add(args.where), axis = args.axis](const Tensors& t) {
    return group_cumsum(t[0], t[1], {.axis = axis, .where = where.in(t)});
  };
  return operands.call("group_cumsum", std::to_string(args.axis), body, out);
}

}  // namespace tilefold
