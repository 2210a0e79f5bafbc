#include "ops/scans.h"

#include "algebra/scanners.h"
#include "graph/shape_rules.h"
#include "ops/arrays/shapes.h"
#include "ops/combine.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "tilefold/building.h"
#include "tilefold/reduce.h"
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
    // An array is widened inside the scan, so that an expensive gain is stored in its own dtype.
    const auto widened = [&](const Tensor& x) {
      if (x.is_weak()) return to.promoted(x, wide);
      return to[x].dtype == wide ? to[x]
                                 : graph.inlined_map({to[x]}, [&](const Values& v) { return cast(v[0], wide); });
    };
    const Terms elements = {widened(a), widened(b)};
    const Term like = graph.map({to[b], to[a]}, [](const Values& v) { return v[0]; });
    const Terms state = graph.scan({std::string(kName), scanner, axis, is_reversed, is_exclusive}, like, elements,
                                   first_carry(to, scanner, like, axis, initial, dtype()));
    if (!is_float(dtype())) return state[0];
    return graph.range_step(RangeStep::Role::Value, Hazard::Recurrence, state, std::identity());
  }

  void pull_back(Pullback& back) const {
    const ScanDirection direction{axis, is_reversed, is_exclusive};
    const Tensor total = direction.state_cotangents(a, back.cotangent());
    back.add_summed(b, total);
    if (back.wants(a)) {
      const Tensor first = initial ? direction.with_axis(*initial, total.rank()) : Tensor(0);
      back.add_summed(a, total * (is_exclusive ? back.result() : direction.delayed(back.result(), first)));
    }
    if (initial && back.wants(*initial))
      add_to_initial(back, *initial, direction.initial_cotangent(a, back.cotangent()), axis);
  }

  Tensor a;
  Tensor b;
  std::optional<Tensor> initial;
  int64_t axis = 0;
  bool is_reversed = false;
  bool is_exclusive = false;
};

/// `y = matrix * y + vector` at each step, where the square matrix is in row-major order.
Tensors affine_scan(const Tensors& matrix, const Tensors& vector, const ScanDirection& direction) {
  const int64_t size = std::ssize(vector);
  if (size == 1) return {record(Recurrence{matrix[0], vector[0], {}, direction.axis, direction.is_reversed})};
  // The vector is one more column, which comes after the matrix.
  const auto at = [size](int64_t row, int64_t column) {
    return column < size ? row * size + column : size * size + row;
  };
  const auto compose = [&](const Tensors& first, const Tensors& second) {
    Tensors both(first.size());
    for (int64_t row = 0; row < size; ++row) {
      for (int64_t column = 0; column <= size; ++column) {
        Tensor& total = both[at(row, column)] = column == size ? second[at(row, size)] : 0;
        for (int64_t k = 0; k < size; ++k) total = total + second[at(row, k)] * first[at(k, column)];
      }
    }
    return both;
  };
  return slice(scan(compose, concat(matrix, vector), direction.axis, direction.is_reversed), size * size, size);
}

/// Pulls cotangents back through one step of a user's scan, at every place at once.
class CombineStep {
 public:
  CombineStep(const CombineBody& body, Tensors earlier, Tensors later)
      : earlier_(std::move(earlier)), later_(std::move(later)), merged_(body(earlier_, later_)) {
    for (Tensor& state : merged_) state = broadcast_like(state, later_[0], "a state");
  }

  Tensors to_earlier(const Cotangents& cotangents) const { return gradients(cotangents, earlier_); }
  Tensors to_later(const Cotangents& cotangents) const { return gradients(cotangents, later_); }

 private:
  Tensors gradients(const Cotangents& cotangents, const Tensors& states) const {
    Tensors found;
    for (const std::optional<Tensor>& gradient : pulled_back(merged_, cotangents, states))
      found.push_back(gradient ? *gradient : working_zeros(states[found.size()]));
    return found;
  }

  Tensors earlier_;
  Tensors later_;
  Tensors merged_;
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

  /// The states' cotangents follow a linear recurrence in the other direction, whose factors are the transposed
  /// Jacobians of `combine`.
  void pull_back(Pullback& back) const {
    const Tensors elements = user.states_of(x);
    std::vector<size_t> floats;
    Tensors earlier;
    Cotangents cotangents(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      earlier.push_back(ScanDirection{axis, is_reversed}.delayed(back.result(i), stop_gradient(elements[i])));
      if (!is_float(user.dtypes[i])) continue;
      floats.push_back(i);
      cotangents[i] = back.cotangent(i);
    }
    const CombineStep step(user.body, earlier, user.states_of(x));
    const Tensors passed = step.to_earlier(cotangents);
    Tensors matrix(floats.size() * floats.size());
    Tensors vector;
    for (const size_t state : floats) {
      Cotangents unit(x.size());
      unit[state] = working_zeros(elements[state]) + 1;
      const Tensors column = step.to_earlier(unit);
      for (size_t row = 0; row < floats.size(); ++row)
        matrix[row * floats.size() + vector.size()] = column[floats[row]];
      vector.push_back(passed[state]);
    }
    const ScanDirection backwards{axis, !is_reversed};
    Tensors totals(x.size());
    for (size_t i = 0; const Tensor& later : affine_scan(matrix, vector, backwards)) {
      const size_t state = floats[i++];
      cotangents[state] = totals[state] = back.cotangent(state) + backwards.delayed(later, 0);
    }
    // The first state is the first element itself.
    const Tensor length = elements[0].extent(axis);
    const Tensor is_first = along_axis(arange(length) == (is_reversed ? length - 1 : 0), axis, elements[0].rank());
    const Tensors gradients = step.to_later(cotangents);
    for (const size_t state : floats) back.add_summed(x[state], where(is_first, totals[state], gradients[state]));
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
  Monoid wide{monoid.identity, traced_combine(combine, dtypes).function, false};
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

Tensor ScanDirection::delayed(const Tensor& x, const Tensor& first) const {
  const Tensor start = slice(broadcast_like(unrounded_as(first, x.dtype()), x, "initial"), axis, is_reversed ? -1 : 0,
                             is_reversed ? std::nullopt : std::optional<Tensor>(1));
  return concatenate(is_reversed ? Tensors{slice(x, axis, 1), start} : Tensors{start, slice(x, axis, 0, -1)}, axis);
}

// A state's cotangent takes the factor of the next element. Scans that leave out their own element do that shifting.
Tensor ScanDirection::state_cotangents(const Tensor& factors, const Tensor& cotangent) const {
  const Tensor later =
      record(Recurrence{factors, is_exclusive ? cotangent : factors * cotangent, {}, axis, !is_reversed, true});
  return is_exclusive ? later : cotangent + later;
}

Tensor ScanDirection::initial_cotangent(const Tensor& factors, const Tensor& cotangent) const {
  const Tensor passed = factors * state_cotangents(factors, cotangent);
  const Tensor all = is_exclusive ? passed + cotangent : passed;
  // The sum is for an axis without elements.
  return sum(is_reversed ? slice(all, axis, -1) : slice(all, axis, 0, 1), {.axis = axis, .keepdims = true});
}

Tensor ScanDirection::with_axis(const Tensor& initial, int64_t rank) const {
  return initial.rank() == rank ? initial : expand_dims(with_rank(initial, rank - 1), axis);
}

void add_to_initial(Pullback& back, const Tensor& initial, const Tensor& gradient, int64_t axis) {
  back.add_summed(initial, initial.rank() < gradient.rank() ? squeeze(gradient, axis) : gradient);
}

Tensor linear_recurrence(const Tensor& a, const Tensor& b, const BasicRecurrenceArgs<Tensor>& args) {
  return record(Recurrence{a, b, args.initial, normalize_axis(args.axis, std::max(a.rank(), b.rank())), args.reverse});
}

Tensors scan(const Combine& combine, const Tensors& x, int64_t axis, bool reverse) {
  if (x.empty()) throw ValueError("x has no arrays");
  std::vector<DType> dtypes;
  for (const Tensor& part : x) dtypes.push_back(part.dtype());
  const auto [function, body] = traced_combine(combine, dtypes);
  Monoid monoid{{}, function, false};
  for (const DType dtype : dtypes) monoid.identity.push_back({compute_dtype(dtype), 0});
  const int64_t along = normalize_axis(axis, common_rank(x));
  return record_all(
      ScanWith{x, {with_flag(monoid), dtypes, body}, with_flag(widened(combine, monoid, dtypes)), along, reverse});
}

}  // namespace tilefold
