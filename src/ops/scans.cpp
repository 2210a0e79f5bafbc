#include "ops/scans.h"

#include "algebra/scanners.h"
#include "graph/shape_rules.h"
#include "ops/combine.h"
#include "ops/elementwise.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

struct Recurrence {
  static constexpr std::string_view kName = "linear_recurrence";

  DType dtype() const {
    const DType common = common_dtype({a, b});
    return common == DType::Bool ? DType::Int64 : common;
  }

  TensorType infer() const {
    const Dims shape = common_shape({b, a});
    check_initial(initial, shape, axis, dtype());
    return {dtype(), shape};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Scanner scanner = recurrence_scanner(compute_dtype(dtype()));
    // A number keeps all its digits, which matters for an `a` near 1.
    const DType wide = scanner.monoid.dtypes()[0];
    const Terms elements = {to.promoted(a, wide), to.promoted(b, wide)};
    const Term like = graph.map({to[b], to[a]}, [](const Values& v) { return v[0]; });
    const Terms state = graph.scan({std::string(kName), scanner, axis, is_reversed}, like, elements,
                                   first_carry(to, scanner, like, axis, initial, dtype()));
    if (!is_float(dtype())) return state[0];
    return graph.range_step(RangeStep::Role::Value, Hazard::Recurrence, state, std::identity());
  }

  Tensor a;
  Tensor b;
  std::optional<Tensor> initial;
  int64_t axis = 0;
  bool is_reversed = false;
};

struct ScanWith {
  static constexpr std::string_view kName = "scan";

  TensorTypes infer() const { return user.result_types(common_shape(x)); }
  Terms lower(Lowering& to) const {
    const auto [like, elements] = user.lower(to, x);
    const Scanner scanner = widening_scanner("combine", user.monoid, wide);
    Terms state =
        to.graph().scan({"scan", scanner, axis, is_reversed}, like, elements, fresh_carry(to.graph(), scanner));
    state.resize(x.size());
    return state;
  }

  Tensors x;
  UserMonoid user;
  Monoid wide;  ///< For the carry.
  int64_t axis = 0;
  bool is_reversed = false;
};

/// The same monoid with float64 for every float, unless that would change the dtype of anything else.
Monoid widened(const Combine& combine, const Monoid& monoid, std::vector<DType> dtypes) {
  for (DType& dtype : dtypes) dtype = is_float(dtype) ? DType::Float64 : dtype;
  if (dtypes == monoid.dtypes()) return monoid;
  const std::vector<DType> wanted = dtypes;
  Monoid wide{monoid.identity, traced_combine(combine, dtypes), false};
  for (size_t i = 0; i < dtypes.size(); ++i) wide.identity[i] = wide.identity[i].cast(dtypes[i]);
  return dtypes == wanted ? wide : monoid;
}

}  // namespace

void check_initial(const std::optional<Tensor>& initial, const Dims& shape, int64_t axis, DType result) {
  if (!initial) return;
  if (!keeps_kind(initial->dtype(), result))
    fail<TypeError>("initial has dtype {}, which a {} result cannot hold", name_of(initial->dtype()), name_of(result));
  const AxisSet scanned = AxisSet().set(axis);
  const Dims one_step = reduced_shape(shape, scanned, {});
  check_broadcast(shape_of(*initial), initial->rank() < shape.size() ? without_axes(one_step, scanned) : one_step,
                  "initial");
}

Terms fresh_carry(Graph& graph, const Scanner& scanner) {
  Terms carry;
  for (const Number& number : scanner.fresh) carry.push_back(graph.constant(number));
  return carry;
}

Terms first_carry(const Lowering& to, const Scanner& scanner, Term like, int64_t axis,
                  const std::optional<Tensor>& initial, DType result) {
  Graph& graph = to.graph();
  Terms carry = fresh_carry(graph, scanner);
  if (!initial) return carry;
  Term given = is_float(result) ? to[*initial] : to.exactly_as(*initial, result);
  if (given.rank > 0) {
    Terms extents = graph.extents(like);
    extents[axis] = graph.constant({DType::Int64, 1});
    if (given.rank < like.rank) extents.erase(extents.begin() + axis);
    given = graph.broadcast(given, extents, "initial");
    if (given.rank < like.rank) {
      Dims dimensions;
      for (int64_t i = 0; i < like.rank; ++i)
        dimensions.push_back(i == axis ? IndexingMap::kNone : i - (i > axis ? 1 : 0));
      given = graph.arrange(given, dimensions);
    }
  }
  carry[0] = graph.cast(given, carry[0].dtype);
  return carry;
}

Tensor linear_recurrence(const Tensor& a, const Tensor& b, const BasicRecurrenceArgs<Tensor>& args) {
  return record(Recurrence{a, b, args.initial, normalize_axis(args.axis, std::max(a.rank(), b.rank())), args.reverse});
}

Tensors scan(const Combine& combine, const Tensors& x, int64_t axis, bool reverse) {
  if (x.empty()) throw ValueError("x has no arrays");
  std::vector<DType> dtypes;
  for (const Tensor& part : x) dtypes.push_back(part.dtype());
  Monoid monoid{{}, traced_combine(combine, dtypes), false};
  for (const DType dtype : dtypes) monoid.identity.push_back({compute_dtype(dtype), 0});
  const int64_t along = normalize_axis(axis, common_rank(x));
  return record_all(
      ScanWith{x, {with_flag(monoid), dtypes}, with_flag(widened(combine, monoid, dtypes)), along, reverse});
}

}  // namespace tilefold
