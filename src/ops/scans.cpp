#include <array>

#include "algebra/scanners.h"
#include "ops/combine.h"
#include "ops/operands.h"
#include "ops/statistic_steps.h"
#include "ops/trace.h"
#include "scalar/evaluate.h"
#include "scalar/promotion.h"
#include "shape/axes.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/elementwise.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

constexpr std::array<std::string_view, 7> kScanNames = {"cumsum",       "cumprod",   "cummax",    "cummin",
                                                        "logcumsumexp", "nancumsum", "nancumprod"};

bool is_extreme(Cumulative kind) { return kind == Cumulative::Max || kind == Cumulative::Min; }

DType scan_dtype(Cumulative kind, DType input, std::optional<DType> asked) {
  if (kind == Cumulative::LogSumExp && asked && !is_float(*asked))
    fail<TypeError>("dtype is {}; expected a float", name_of(*asked));
  if (asked) return *asked;
  if (kind == Cumulative::LogSumExp) return mean_dtype(input);
  return is_extreme(kind) ? input : sum_dtype(input);
}

/// The dtype that the scan is done in. Vectors shuffle bytes more easily than bits.
DType working_dtype(DType result) { return result == DType::Bool ? DType::UInt8 : compute_dtype(result); }

/// As NumPy has it, an array without dimensions is scanned as one of one element.
Tensor with_axis(const Tensor& x, std::optional<int64_t> axis) { return axis && x.rank() > 0 ? x : reshape(x, {-1}); }

/// The carry to start from: `initial`, if there is one, stands in for the first scalar of the scanner's fresh one.
Terms first_carry(const Scanner& scanner, const Tensor& like, int64_t axis, const std::optional<Tensor>& initial,
                  DType result) {
  Graph& graph = Trace::current().graph();
  Terms carry;
  for (const Number& number : scanner.fresh) carry.push_back(graph.constant(number));
  if (!initial) return carry;
  if (!keeps_kind(initial->dtype(), result))
    fail<TypeError>("initial has dtype {}, which a {} result cannot hold", name_of(initial->dtype()), name_of(result));

  Term given = is_float(result) ? Trace::current().term(*initial) : exactly_as(*initial, result);
  if (given.rank > 0) {
    Terms extents = graph.extents(Trace::current().term(like));
    extents[axis] = graph.constant({DType::Int64, 1});
    if (given.rank < like.rank()) extents.erase(extents.begin() + axis);
    given = graph.broadcast(given, extents, "initial");
    if (given.rank < like.rank()) {
      Dims dimensions;
      for (int64_t i = 0; i < like.rank(); ++i)
        dimensions.push_back(i == axis ? IndexingMap::kNone : i - (i > axis ? 1 : 0));
      given = graph.arrange(given, dimensions);
    }
  }
  carry[0] = graph.cast(given, carry[0].dtype);
  return carry;
}

/// The same monoid with float64 for every float, unless that would change the dtype of anything else.
Monoid widened(const Combine& combine, const Monoid& monoid, std::vector<DType> dtypes) {
  for (DType& dtype : dtypes) dtype = is_float(dtype) ? DType::Float64 : dtype;
  if (dtypes == monoid.dtypes()) return monoid;
  const std::vector<DType> wanted = dtypes;
  Monoid wide{monoid.identity, traced_combine(combine, dtypes), false};
  for (size_t i = 0; i < dtypes.size(); ++i) wide.identity[i] = wide.identity[i].cast(dtypes[i]);
  return dtypes == wanted ? wide : monoid;
}

/// Writes one of the named scans.
class CumulativeWriter {
 public:
  CumulativeWriter(Cumulative kind, const Tensor& x, const TensorScanArgs& args)
      : trace_(Trace::current()),
        graph_(trace_.graph()),
        kind_(kind),
        args_(args),
        dtype_(scan_dtype(kind, x.dtype(), args.dtype)),
        working_(working_dtype(dtype_)),
        x_(with_axis(x, args.axis)),
        axis_(normalize_axis(args.axis.value_or(0), x_.rank())),
        where_(mask(args.where, x, "where")),
        reset_(mask(args.reset, x, "reset")) {}

  Tensor values() {
    const DType input = trace_.term(x_).dtype;
    if (kind_ == Cumulative::LogSumExp) {
      return result(run(log_sum_exp_scanner(working_), {element(working_), graph_.constant({working_, 0})})[0]);
    }
    const Op op = operation();
    if (op == Op::Mul) return result(run(product_scanner(working_), {element(working_)})[0]);
    if (op != Op::Add) return result(run(monoid_scanner("extreme", op_monoid(op, working_)), {element(working_)})[0]);
    // The sum of an interval of small integers fits in 32 bits, which have twice the lanes.
    const bool is_narrow = !is_float(input) && bytes_of(input) <= 2 && is_integer(working_) && bytes_of(working_) == 8;
    const DType narrow = is_narrow ? DType::Int32 : working_;
    return result(run(sum_scanner(narrow, working_), {element(narrow)})[0]);
  }

  std::pair<Tensor, Tensor> values_and_indices() {
    if (!is_extreme(kind_)) fail<TypeError>("{} has no indices", name_of(kind_));
    Dims dimensions;
    for (int64_t i = axis_; i < x_.rank(); ++i) dimensions.push_back(i == axis_ ? 0 : IndexingMap::kNone);
    const Term positions = graph_.arrange(graph_.range(graph_.extent(trace_.term(x_), axis_)), dimensions);
    const Terms state = run(arg_extreme_scanner(operation(), working_), {element(working_), positions});
    return {result(state[0]), trace_.result(state[1], DType::Int64)};
  }

 private:
  std::optional<Term> mask(const std::optional<Tensor>& given, const Tensor& x, const std::string& name) const {
    if (!given) return std::nullopt;
    if (given->dtype() != DType::Bool) fail<TypeError>("{} has dtype {}; expected bool", name, name_of(given->dtype()));
    const Term spread = graph_.broadcast(trace_.term(*given), graph_.extents(trace_.term(x)), name);
    return trace_.term(with_axis(trace_.tensor(spread, DType::Bool), args_.axis));
  }

  Op operation() const {
    const bool is_sum = kind_ == Cumulative::Sum || kind_ == Cumulative::NanSum;
    if (dtype_ == DType::Bool) return is_sum || kind_ == Cumulative::Max ? Op::Max : Op::Min;
    if (is_extreme(kind_)) return kind_ == Cumulative::Max ? Op::Max : Op::Min;
    return is_sum ? Op::Add : Op::Mul;
  }

  Term element(DType held) const {
    const bool skips_nan = kind_ == Cumulative::NanSum || kind_ == Cumulative::NanProd;
    return graph_.map({trace_.term(x_)}, [&](const Values& v) {
      Value x = cast(v[0], compute_dtype(v[0].dtype));
      if (skips_nan && is_float(x.dtype)) x = select(is_nan(x), x.like(kind_ == Cumulative::NanSum ? 0 : 1), x);
      return cast(dtype_ == DType::Bool ? cast(x, dtype_) : x, held);
    });
  }

  Terms run(Scanner scanner, Terms elements) const {
    for (size_t i = 0; where_ && i < elements.size(); ++i) {
      elements[i] = graph_.map({*where_, elements[i]}, [&](const Values& v) {
        return select(v[0], v[1], v[0].builder->constant(scanner.monoid.identity[i]));
      });
    }
    Terms carry = first_carry(scanner, x_, axis_, args_.initial, dtype_);
    // NumPy's first sum is the first element, even if that is negative zero.
    if (kind_ == Cumulative::Sum && !args_.initial && !args_.exclusive && !where_ && is_float(working_))
      carry[0] = graph_.constant(scanner.monoid.identity[0]);
    const Scanner whole = reset_ ? segmented(scanner) : scanner;
    if (reset_) elements.push_back(graph_.cast(*reset_, whole.monoid.dtypes().back()));
    Terms state = graph_.scan({std::string(name_of(kind_)), whole, axis_, args_.reverse, args_.exclusive},
                              trace_.term(x_), elements, carry);
    // The sum of an interval may overflow where no running sum does.
    const StatisticSteps steps(graph_, trace_.term(x_).dtype, working_);
    if ((kind_ == Cumulative::Sum || kind_ == Cumulative::NanSum) && steps.may_meet(Hazard::Sum))
      state[0] = steps.last(Hazard::Sum, state, std::identity());
    if (!reset_ || !args_.exclusive) return state;
    const Numbers of_nothing = evaluate(scanner.finish, concat(scanner.fresh, scanner.monoid.identity));
    for (size_t i = 0; i < state.size(); ++i) {
      state[i] = graph_.map({*reset_, graph_.constant(of_nothing[i]), state[i]},
                            [](const Values& v) { return select(v[0], v[1], v[2]); });
    }
    return state;
  }

  Tensor result(Term scanned) const { return trace_.result(graph_.cast(scanned, compute_dtype(dtype_)), dtype_); }

  Trace& trace_;
  Graph& graph_;
  Cumulative kind_;
  const TensorScanArgs& args_;
  DType dtype_;
  DType working_;
  Tensor x_;
  int64_t axis_;
  std::optional<Term> where_;
  std::optional<Term> reset_;
};

}  // namespace

std::string_view name_of(Cumulative kind) { return kScanNames.at(static_cast<size_t>(kind)); }

Cumulative cumulative_named(std::string_view name) {
  const auto* found = std::ranges::find(kScanNames, name);
  if (found == kScanNames.end()) fail<ValueError>("there is no scan '{}'", name);
  return static_cast<Cumulative>(found - kScanNames.begin());
}

Tensor apply(Cumulative kind, const Tensor& x, const TensorScanArgs& args) {
  return CumulativeWriter(kind, x, args).values();
}

std::pair<Tensor, Tensor> with_indices(Cumulative kind, const Tensor& x, const TensorScanArgs& args) {
  return CumulativeWriter(kind, x, args).values_and_indices();
}

Tensor linear_recurrence(const Tensor& a, const Tensor& b, const BasicRecurrenceArgs<Tensor>& args) {
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const DType common = common_dtype({a, b});
  const DType dtype = common == DType::Bool ? DType::Int64 : common;
  const Scanner scanner = recurrence_scanner(compute_dtype(dtype));
  Terms elements;
  // A number keeps all its digits, which matters for an `a` near 1.
  for (const Tensor& operand : {a, b}) elements.push_back(operand_as(operand, scanner.monoid.dtypes()[0]));
  const Tensor like =
      trace.tensor(graph.map({trace.term(b), trace.term(a)}, [](const Values& v) { return v[0]; }), b.dtype());
  const int64_t axis = normalize_axis(args.axis, like.rank());
  const Terms state = graph.scan({"linear_recurrence", scanner, axis, args.reverse}, trace.term(like), elements,
                                 first_carry(scanner, like, axis, args.initial, dtype));
  if (!is_float(dtype)) return trace.result(state[0], dtype);
  return trace.result(graph.range_step(RangeStep::Role::Value, Hazard::Recurrence, state, std::identity()), dtype);
}

Tensors scan(const Combine& combine, const Tensors& x, int64_t axis, bool reverse) {
  if (x.empty()) throw ValueError("x has no arrays");
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  std::vector<DType> dtypes;
  for (const Tensor& part : x) dtypes.push_back(part.dtype());
  Monoid monoid{{}, traced_combine(combine, dtypes), false};
  Terms elements;
  for (size_t i = 0; i < x.size(); ++i)
    monoid.identity.push_back({elements.emplace_back(operand_as(x[i], dtypes[i])).dtype, 0});
  const Term like = graph.map(elements, [](const Values& v) { return v[0]; });
  elements.push_back(graph.constant({DType::Bool, 1}));

  const Scanner scanner = widening_scanner("combine", with_flag(monoid), with_flag(widened(combine, monoid, dtypes)));
  const int64_t along = normalize_axis(axis, like.rank);
  const Terms state =
      graph.scan({"scan", scanner, along, reverse}, like, elements, first_carry(scanner, x[0], along, {}, dtypes[0]));
  Tensors results;
  for (size_t i = 0; i < x.size(); ++i) results.push_back(trace.result(state[i], dtypes[i]));
  return results;
}

}  // namespace tilefold
