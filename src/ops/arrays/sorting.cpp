#include "tilefold/sorting.h"

#include "graph/shape_rules.h"
#include "ops/arrays/gather.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "scalar/sort_keys.h"

namespace tilefold {
namespace {

/// Gives the values and their positions. A stage computes only those that are used.
struct Sort {
  static constexpr std::string_view kName = "sort";
  static constexpr OperationKind kKind = OperationKind::Summary;

  SortQuery query() const { return kth ? SortQuery(Partitioning()) : Sorting{count, is_float(x.dtype())}; }

  std::string label() const {
    if (kth) return "partition";
    return count ? "top_k" : "sort";
  }

  TensorTypes infer() const {
    check_mask(where, x, "where");
    if (kth) example_integer(*kth, "kth");
    const Dims shape = sorted_shape(shape_of(x), AxisSet().set(axis), query());
    return {{x.dtype(), shape}, {DType::Int64, shape}};
  }

  /// The rank of a partition, from 0.
  Term level(const Lowering& to) const {
    Graph& graph = to.graph();
    if (!kth) return graph.constant({DType::Int64, 0});
    const Term length = graph.extent(to[x], axis);
    const Term given = to.integer(*kth);
    const Term rank = graph.map({given, length}, [](const Values& v) { return select(v[0] < 0, v[0] + v[1], v[0]); });
    const Term is_valid =
        graph.map({rank, length}, [](const Values& v) { return (v[1] == 0) | (~(v[0] < 0) & (v[0] < v[1])); });
    graph.require({is_valid, "is given as kth, which is out of bounds for the axis", given});
    return rank;
  }

  Terms lower(Lowering& to) const {
    Graph& graph = to.graph();
    // Halves that are held in float32 are sorted as they would be stored.
    const Term elements = graph.cast(to[x], x.dtype());
    const DType held = compute_dtype(x.dtype());
    const DType key = key_dtype(held, where.has_value());
    const auto directed = [&](Value ascending) { return is_descending ? ~ascending : ascending; };
    const Term is_kept =
        where ? graph.broadcast(to[*where], graph.extents(elements), "where") : graph.constant({DType::Bool, 1});
    const Term keys = graph.inlined_map({elements, is_kept}, [&](const Values& v) {
      const Value own = directed(key_of(cast(v[0], held), key));
      const Value gap = gap_key(*own.builder, key);
      // The key below a gap's is that of a NaN too.
      return select(v[1], where && is_float(held) ? apply(Op::Min, {own, gap - 1}) : own, gap);
    });
    if (where && !has_key_to_spare(held, key)) {
      graph.require(
          {graph.map({keys, is_kept}, [&](const Values& v) { return ~v[1] | (v[0] != gap_key(*v[0].builder, key)); }),
           "an element is the 64-bit integer that comes last, which cannot be told from one that is left out"});
    }
    const Terms sorted = graph.sort({label(), query(), AxisSet().set(axis)}, elements, keys, {}, level(to));
    return {graph.map({sorted[0]}, [&](const Values& v) { return value_of_key(directed(v[0]), held); }), sorted[1]};
  }

  void pull_back(Pullback& back) const {
    const Tensor positions = back.result(1);
    if (count) return back.through({gathered(masked(x, where), axis, positions)});
    // To undo a permutation takes no sums.
    back.add(x, masked(gathered(back.cotangent(), axis, argsort(positions, {.axis = axis})), where));
  }

  Tensor x;
  int64_t axis = 0;
  std::optional<Tensor> where = {};
  bool is_descending = false;
  std::optional<int64_t> count = {};
  std::optional<Tensor> kth = {};
};

Tensors sorted(const Tensor& x, const BasicSortArgs<Tensor>& args) {
  return record_all(Sort{x, normalize_axis(args.axis, x.rank()), args.where, args.descending});
}

Tensors partitioned(const Tensor& x, const Tensor& kth, int64_t axis) {
  return record_all(Sort{.x = x, .axis = normalize_axis(axis, x.rank()), .kth = kth});
}

}  // namespace

Tensor sort(const Tensor& x, const BasicSortArgs<Tensor>& args) { return sorted(x, args)[0]; }
Tensor argsort(const Tensor& x, const BasicSortArgs<Tensor>& args) { return sorted(x, args)[1]; }
Tensor partition(const Tensor& x, const Tensor& kth, int64_t axis) { return partitioned(x, kth, axis)[0]; }
Tensor argpartition(const Tensor& x, const Tensor& kth, int64_t axis) { return partitioned(x, kth, axis)[1]; }

std::pair<Tensor, Tensor> top_k(const Tensor& x, const Tensor& k, const BasicTopArgs<Tensor>& args) {
  const int64_t count = example_integer(k, "k");
  guarded_value(k);
  const Tensors best = record_all(Sort{x, normalize_axis(args.axis, x.rank()), args.where, args.largest, count});
  return {best[0], best[1]};
}

}  // namespace tilefold
