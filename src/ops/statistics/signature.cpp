#include "ops/statistics/signature.h"

#include <cmath>

#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

void check_arguments_taken(const ReductionInfo& info, const ReduceArgs& args) {
  const auto check = [](bool is_given, bool is_taken, std::string_view name) {
    if (is_given && !is_taken) fail<TypeError>("there is no argument '{}'", name);
  };
  check(args.dtype.has_value(), info.takes_dtype(), "dtype");
  check(args.initial.has_value(), info.takes_initial(), "initial");
  check(args.correction.has_value(), info.takes_correction(), "correction");
  check(args.min_count.has_value(), info.takes_min_count(), "min_count");
  check(args.ord.has_value(), info.takes_ord(), "ord");
}

int8_t mask_rank(const std::optional<View>& mask, std::string_view name) {
  if (!mask) return Signature::kAbsent;
  if (mask->dtype != DType::Bool) fail<TypeError>("{} has dtype {}; expected bool", name, name_of(mask->dtype));
  return static_cast<int8_t>(mask->rank());
}

Norm norm_of(double ord) {
  if (ord == 2) return Norm::Two;
  if (ord == 1) return Norm::One;
  if (ord == 0) return Norm::Zero;
  if (std::isinf(ord)) return ord > 0 ? Norm::Largest : Norm::Smallest;
  if (std::isnan(ord)) throw ValueError("ord is nan; expected a number");
  return Norm::General;
}

DType chosen_dtype(const ReductionInfo& info, DType input, const ReduceArgs& args) {
  if (args.dtype) {
    if (info.takes_correction() && !is_float(*args.dtype)) {
      fail<TypeError>("dtype is {}; expected a floating-point dtype", name_of(*args.dtype));
    }
    return *args.dtype;
  }
  const DType natural = info.statistic.result_dtype(input);
  if (!args.out || !is_float(args.out->dtype) || info.is_extreme()) return natural;
  // As in NumPy, room for more digits or more range is a request for them.
  if (info.is_position()) fail<TypeError>("out has dtype {}; expected an integer dtype", name_of(args.out->dtype));
  if (!is_float(natural)) return info.is_total() ? DType::Float64 : natural;
  return bytes_of(args.out->dtype) > bytes_of(natural) ? args.out->dtype : natural;
}

}  // namespace

bool Signature::needs_elements() const {
  const ReductionInfo& info = info_of(reduction);
  return info.is_position() || (info.is_extreme() && !has_initial) || norm == Norm::Smallest;
}

Signature signature_of(Reduction reduction, const Spec& x, const ReduceArgs& args) {
  const ReductionInfo& info = info_of(reduction);
  check_arguments_taken(info, args);
  if (args.min_count && *args.min_count < 0) fail<ValueError>("min_count is {}; expected 0 or more", *args.min_count);
  const DType result = chosen_dtype(info, x.dtype, args);
  return {.axes = static_cast<uint32_t>(normalize_axes(args.axis, x.rank()).to_ulong()),
          .reduction = reduction,
          .norm = norm_of(args.ord.value_or(2)),
          .input = x.dtype,
          .result = result,

          .rank = static_cast<int8_t>(x.rank()),
          .where_rank = mask_rank(args.where, "where"),
          .unless_rank = mask_rank(args.unless, "the mask"),

          .keepdims = args.keepdims,
          .has_initial = args.initial.has_value(),
          .has_correction = args.correction.value_or(0) != 0,
          .has_min_count = args.min_count.value_or(0) != 0};
}

Number initial_value(const Scalar& initial, DType result) {
  const Number given = number_of(initial);
  const Number held = given.cast(result);
  // The doubles tell a wrapped sign or a lost fraction; the way back tells lost high bits.
  const bool is_exact =
      held.as_double() == given.as_double() && (given.as_double() == 0 || held.cast(given.dtype) == given);
  if (!is_float(result) && !is_exact) {
    fail<ValueError>("initial is {}, which {} cannot hold",
                     std::visit([](auto v) { return fmt::format("{}", v); }, initial), name_of(result));
  }
  return held;
}

}  // namespace tilefold
