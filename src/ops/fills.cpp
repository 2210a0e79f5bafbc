#include "ops/fills.h"

#include "algebra/scanners.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/scans.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

Term checked_limit(const Lowering& to, const std::optional<Tensor>& limit) {
  const Term longest = to.graph().constant(Number::highest(DType::Int64));
  return limit ? to.bounded(*limit, "limit", to.graph().constant({DType::Int64, 0}), longest, "0 or more") : longest;
}

struct FillDirection {
  Terms scan(Graph& graph, const Scanner& scanner, Term like, const Terms& elements) const {
    return graph.scan({is_reversed ? "bfill" : "ffill", scanner, axis, is_reversed}, like, elements,
                      fresh_carry(graph, scanner));
  }

  /// An element gets the cotangents of the gaps that it fills.
  Tensor gradient(const Tensor& cotangent, const Tensor& is_gap, const Tensor& stays_a_gap) const {
    const Tensor total = ScanDirection{axis, is_reversed}.state_cotangents(astype(is_gap, cotangent.dtype()),
                                                                           where(stays_a_gap, 0, cotangent));
    return where(is_gap, 0, total);
  }

  int64_t axis = 0;
  bool is_reversed = false;
};

FillDirection direction_of(const Tensor& x, const BasicFillArgs<Tensor>& args) {
  const int64_t axis = normalize_axis(args.axis, x.rank());
  if (args.limit) example_integer(*args.limit, "limit");
  return {axis, args.reverse};
}

struct FillNans {
  static constexpr std::string_view kName = "fill";

  TensorType infer() const { return {x.dtype(), shape_of(x)}; }
  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const Term longest = checked_limit(to, limit);
    if (!is_float(x.dtype())) return to[x];

    const Term values = graph.cast(to[x], compute_dtype(x.dtype()));
    Terms elements = {values};
    if (limit)
      elements.push_back(graph.inlined_map({values}, [](const Values& v) { return cast(is_nan(v[0]), DType::Int64); }));
    const Terms last = direction.scan(graph, last_value_scanner(values.dtype, limit.has_value()), to[x], elements);
    if (!limit) return last[0];
    return graph.map({last[0], last[1], longest},
                     [](const Values& v) { return select(v[1] <= v[2], v[0], v[0].like(kNaN)); });
  }
  void pull_back(Pullback& back) const {
    back.add(x, direction.gradient(back.cotangent(), isnan(x), isnan(back.result())));
  }

  Tensor x;
  std::optional<Tensor> limit;
  FillDirection direction;
};

struct FillMasked {
  static constexpr std::string_view kName = "masked fill";

  TensorTypes infer() const { return {{x.dtype(), shape_of(x)}, {DType::Bool, shape_of(x)}}; }
  Terms lower(Lowering& to) const {
    Graph& graph = to.graph();
    // Vectors shuffle bytes more easily than bits.
    const Term values = graph.cast(to[x], x.dtype() == DType::Bool ? DType::UInt8 : x.dtype());
    const Term ages = graph.inlined_map({to[is_gap]}, [](const Values& v) { return cast(v[0], DType::Int64) * -2; });
    const Terms last = direction.scan(graph, last_present_scanner(values.dtype), to[x], {values, ages});
    const Term stays_a_gap =
        graph.map({last[1], checked_limit(to, limit)}, [](const Values& v) { return (v[0] < 0) | (v[0] > v[1]); });
    if (must_fill_all) {
      graph.require({graph.map({stays_a_gap}, [](const Values& v) { return ~v[0]; }),
                     "a gap stays unfilled, and an integer has no NaN; convert to floats first"});
    }
    return {graph.cast(last[0], x.dtype()), stays_a_gap};
  }
  void pull_back(Pullback& back) const { back.add(x, direction.gradient(back.cotangent(), is_gap, back.result(1))); }

  Tensor x;
  Tensor is_gap;
  std::optional<Tensor> limit;
  FillDirection direction;
  bool must_fill_all = false;
};

}  // namespace

Tensor fill_gaps(const Tensor& x, const BasicFillArgs<Tensor>& args) {
  return record(FillNans{x, args.limit, direction_of(x, args)});
}

Filled fill_masked(const Tensor& x, const Tensor& is_gap, const BasicFillArgs<Tensor>& args, bool must_fill_all) {
  const Tensors results = record_all(FillMasked{x, is_gap, args.limit, direction_of(x, args), must_fill_all});
  return {results[0], results[1]};
}

}  // namespace tilefold
