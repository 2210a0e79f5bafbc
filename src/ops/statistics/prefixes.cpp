// Statistics of prefixes: `cumsum` and its kin.

#include "algebra/scanners.h"
#include "ops/elementwise.h"
#include "ops/pullback.h"
#include "ops/scans.h"
#include "ops/statistics/observations.h"
#include "ops/statistics/statistics.h"
#include "ops/statistics/steps.h"
#include "ops/views.h"
#include "scalar/evaluate.h"
#include "scalar/float_parts.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

struct Accumulate {
  static constexpr std::string_view kName = "cumulative";

  TensorTypes infer() const {
    check_initial(initial, shape_of(x), axis, dtype);
    TensorTypes types = {{dtype, shape_of(x)}};
    if (gives_indices) types.push_back({DType::Int64, shape_of(x)});
    return types;
  }
  Terms lower(Lowering& to) const;
  void pull_back(Pullback& back) const;

  Tensor x;
  std::optional<Tensor> where;  ///< This and the next have the shape of `x`.
  std::optional<Tensor> reset;
  std::optional<Tensor> initial;
  Cumulative kind = {};
  DType dtype = DType::Bool;
  int64_t axis = 0;
  bool is_reversed = false;
  bool is_exclusive = false;
  bool gives_indices = false;
};

class OverPrefixes final : public Domain {
 public:
  OverPrefixes(const Lowering& to, const Accumulate& op)
      : Domain(to.graph(), std::string(name_of(op.kind))),
        to_(to),
        op_(op),
        // Vectors shuffle bytes more easily than bits.
        working_(op.dtype == DType::Bool ? DType::UInt8 : compute_dtype(op.dtype)),
        where_(to[op.where]),
        reset_(to[op.reset]) {}

  Term sum(Term x) override {
    if (op_.dtype == DType::Bool) return running_extreme(x, Op::Max, 0);
    // The sum of an interval of small integers fits in 32 bits, which have twice the lanes.
    const bool is_narrow =
        !is_float(x.dtype) && bytes_of(x.dtype) <= 2 && is_integer(working_) && bytes_of(working_) == 8;
    const DType narrow = is_narrow ? DType::Int32 : working_;
    return run(x, sum_scanner(narrow, working_), {elements_of(x, narrow, 0)}, true)[0];
  }

  Term product(Term x) override {
    if (op_.dtype == DType::Bool) return running_extreme(x, Op::Min, 1);
    return run(x, product_scanner(working_), {elements_of(x, working_, 1)})[0];
  }

  Term extreme(Term x, End end) override {
    if (skips_nan()) return running_extreme(x, op_for(end == End::Max ? Op::MaxNum : Op::MinNum, working_), kNaN);
    if (!op_.gives_indices) return running_extreme(x, op_toward(end), kNaN);
    const Term positions = indices_along(graph(), x, op_.axis);
    const Terms state =
        run(x, arg_extreme_scanner(op_toward(end), working_), {elements_of(x, working_, kNaN), positions});
    indices_ = state[1];
    return state[0];
  }

  Term log_sum_exp(Term x) override {
    return run(x, log_sum_exp_scanner(working_),
               {elements_of(x, working_, -kInfinity), graph().constant({working_, 0})})[0];
  }

  /// Where each extreme first stood, if that was asked for.
  const std::optional<Term>& indices() const { return indices_; }

 private:
  bool skips_nan() const { return info_of(op_.kind).skips_nan; }

  /// A NaN that is to be skipped becomes `neutral`.
  Term elements_of(Term x, DType held, double neutral) const {
    return graph().map({x}, [&](const Values& v) {
      Value element = cast(v[0], compute_dtype(v[0].dtype));
      if (skips_nan() && is_float(element.dtype)) element = select(is_nan(element), element.like(neutral), element);
      return cast(op_.dtype == DType::Bool ? cast(element, op_.dtype) : element, held);
    });
  }

  Term running_extreme(Term x, Op op, double neutral) const {
    return run(x, monoid_scanner("extreme", op_monoid(op, working_)), {elements_of(x, working_, neutral)})[0];
  }

  Terms run(Term x, Scanner scanner, Terms elements, bool is_sum = false) const {
    for (size_t i = 0; where_ && i < elements.size(); ++i) {
      elements[i] = graph().map({*where_, elements[i]}, [&](const Values& v) {
        return select(v[0], v[1], v[0].builder->constant(scanner.monoid.identity[i]));
      });
    }
    Terms carry = first_carry(to_, scanner, x, op_.axis, op_.initial, op_.dtype);
    // NumPy's first sum is the first element, even if that is negative zero.
    if (is_sum && !skips_nan() && !op_.initial && !op_.is_exclusive && !where_ && is_float(working_))
      carry[0] = graph().constant(scanner.monoid.identity[0]);
    const Scanner whole = reset_ ? segmented(scanner) : scanner;
    if (reset_) elements.push_back(graph().cast(*reset_, whole.monoid.dtypes().back()));
    Terms state = graph().scan({name(), whole, op_.axis, op_.is_reversed, op_.is_exclusive}, x, elements, carry);
    // The sum of an interval may overflow where no running sum does.
    const StatisticSteps steps(graph(), x.dtype, working_);
    if (is_sum && steps.may_meet(Hazard::Sum)) state[0] = steps.last(Hazard::Sum, state, std::identity());
    if (!reset_ || !op_.is_exclusive) return state;
    const Numbers of_nothing = evaluate(scanner.finish, concat(scanner.fresh, scanner.monoid.identity));
    for (size_t i = 0; i < state.size(); ++i) {
      state[i] = graph().map({*reset_, graph().constant(of_nothing[i]), state[i]},
                             [](const Values& v) { return select(v[0], v[1], v[2]); });
    }
    return state;
  }

  const Lowering& to_;
  const Accumulate& op_;
  DType working_;
  std::optional<Term> where_;
  std::optional<Term> reset_;
  std::optional<Term> indices_;
};

Terms Accumulate::lower(Lowering& to) const {
  OverPrefixes domain(to, *this);
  Terms results = {to.graph().cast(info_of(kind).statistic.lower(domain, {to[x]}), compute_dtype(dtype))};
  if (const std::optional<Term>& indices = domain.indices()) results.push_back(*indices);
  return results;
}

/// The derivatives of one step of a scan.
struct StepSlopes {
  Tensor for_state;
  Tensor for_element;
};

StepSlopes slopes_of(const Accumulate& op, const Tensor& x) {
  if (op.kind == Cumulative::Sum || op.kind == Cumulative::NanSum) return {1, 1};
  Accumulate exclusive = op;
  exclusive.dtype = x.dtype();
  exclusive.is_exclusive = true;
  exclusive.gives_indices = false;
  const Tensor before = record(exclusive);
  if (op.kind == Cumulative::Prod || op.kind == Cumulative::NanProd) return {x, before};
  if (op.kind == Cumulative::LogSumExp) {
    const Tensor lead = where(x == -kInfinity, -kInfinity, x - before);
    return {sigmoid(-lead), sigmoid(lead)};
  }
  // As in PyTorch, the last of equal extremes gets the gradient.
  const bool is_max = op.kind == Cumulative::Max || op.kind == Cumulative::NanMax;
  const Tensor is_new = info_of(op.kind).skips_nan ? !(is_max ? x < before : x > before)
                                                   : (is_max ? x >= before : x <= before) || isnan(x);
  return {astype(!is_new, x.dtype()), astype(is_new, x.dtype())};
}

void Accumulate::pull_back(Pullback& back) const {
  std::optional<Tensor> kept = where;
  if (info_of(kind).skips_nan) kept = kept ? *kept && !isnan(x) : !isnan(x);
  // Where a segment starts, an exclusive result is a constant.
  const Tensor g = is_exclusive && reset ? masked(back.cotangent(), !*reset) : back.cotangent();
  if ((kind == Cumulative::Sum || kind == Cumulative::NanSum) && !reset) {
    back.add(x, masked(cumsum(g, {.axis = axis, .reverse = !is_reversed, .exclusive = is_exclusive}), kept));
    if (initial && back.wants(*initial)) add_to_initial(back, *initial, sum(g, {.axis = axis, .keepdims = true}), axis);
    return;
  }
  const auto [for_state, for_element] = slopes_of(*this, masked(back.working(x), kept));
  const Tensor factors =
      masked(masked(back.working(for_state), kept, 1), reset ? std::optional(!*reset) : std::nullopt);
  const ScanDirection direction{axis, is_reversed, is_exclusive};
  back.add(x, masked(direction.state_cotangents(factors, g) * for_element, kept));
  if (initial && back.wants(*initial)) add_to_initial(back, *initial, direction.initial_cotangent(factors, g), axis);
}

Tensors accumulate(Cumulative kind, const Tensor& x, const TensorScanArgs& args, bool gives_indices) {
  if (kind == Cumulative::LogSumExp && args.dtype && !is_float(*args.dtype))
    fail<TypeError>("dtype is {}; expected a float", name_of(*args.dtype));
  // As in NumPy, an array without dimensions is scanned as one of one element.
  const auto with_axis = [&](const Tensor& y) { return args.axis && y.rank() > 0 ? y : reshape(y, {-1}); };
  const auto spread = [&](const std::optional<Tensor>& mask, const std::string& name) {
    check_bools(mask, name);
    return mask ? std::optional(with_axis(broadcast_like(*mask, x, name))) : std::nullopt;
  };
  const Tensor scanned = with_axis(x);
  const int64_t axis = normalize_axis(args.axis.value_or(0), scanned.rank());
  return record_all(Accumulate{scanned, spread(args.where, "where"), spread(args.reset, "reset"), args.initial, kind,
                               args.dtype.value_or(info_of(kind).statistic.result_dtype(x.dtype())), axis, args.reverse,
                               args.exclusive, gives_indices});
}

}  // namespace

std::string_view name_of(Cumulative kind) { return info_of(kind).name; }

Cumulative cumulative_named(std::string_view name) { return row_named(kCumulatives, name, "scan").key; }

Tensor apply(Cumulative kind, const Tensor& x, const TensorScanArgs& args) {
  return accumulate(kind, x, args, false)[0];
}

std::pair<Tensor, Tensor> with_indices(Cumulative kind, const Tensor& x, const TensorScanArgs& args) {
  if (!info_of(kind).is_extreme() || info_of(kind).skips_nan) fail<TypeError>("{} has no indices", name_of(kind));
  const Tensors results = accumulate(kind, x, args, true);
  return {results[0], results[1]};
}

}  // namespace tilefold
