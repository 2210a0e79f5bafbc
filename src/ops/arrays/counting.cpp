#include "tilefold/counting.h"

#include <algorithm>

#include "ops/arrays/scatter.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "tilefold/numerics.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

struct Binning {
  Tensor edges;
  Tensor labels;  ///< -1 outside the edges.
  int64_t count = 0;
};

Tensor totals_by_label(const Tensor& labels, int64_t count, const std::optional<Tensor>& weights) {
  if (!weights) return by_label(broadcast_like(astype(1, DType::Int64), labels, "1"), labels, count, Update::Add)[0];
  if (weights->rank() != labels.rank()) throw ValueError("weights must have the shape of the data");
  for (int64_t axis = 0; axis < labels.rank(); ++axis)
    require(weights->extent(axis) == labels.extent(axis), "is an extent of weights, and not of the data",
            weights->extent(axis));
  const DType dtype = is_float(weights->dtype()) ? DType::Float64 : sum_dtype(weights->dtype());
  return by_label(astype(*weights, dtype), labels, count, Update::Add)[0];
}

Binning between_edges(const Tensor& x, const Tensor& edges) {
  check_is_vector(edges, "bins");
  require(!(slice(edges, 0, {}, -1) > slice(edges, 0, 1)), "bins must increase monotonically");
  const int64_t count = guarded_value(edges.extent(0)).as_signed() - 1;
  if (count < 1) throw ValueError("bins has fewer than two edges");
  const Tensor found = searchsorted(slice(edges, 0, {}, -1), x, Side::Right) - 1;
  return {edges, where(x <= pick(edges, 0, -1), found, -1), count};
}

std::pair<Tensor, Tensor> outer_edges(const Tensor& x, const Bins& bins) {
  bool is_empty = false;
  for (int64_t axis = 0; axis < x.rank() && !bins.range; ++axis)
    is_empty = is_empty || holds_in_this_call(x.extent(axis) == 0);
  if (is_empty) return {0.0, 1.0};
  const auto [low, high] = bins.range ? *bins.range : std::pair(min(x), max(x));
  check_is_number(low, "the start of the range");
  check_is_number(high, "the end of the range");
  require(isfinite(low) && isfinite(high), "the range is not finite");
  require(!(low > high), "the range ends before it starts");
  // A weak integer becomes a weak float, and any other a float64.
  return {low * 1.0, high * 1.0};
}

/// The int64 for a float that holds a 32-bit integer. A general cast must also saturate, which costs ten times as much.
struct SmallWholeNumber {
  static constexpr std::string_view kName = "whole_number";
  static constexpr bool kHasNoGradient = true;
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const { return {DType::Int64, shape_of(x)}; }
  Term lower(Lowering& to) const {
    return to.graph().map({to.promoted(x, DType::Float64)}, [](const Values& v) {
      // In the sum, the last bit of the significand is worth 1.
      const Value shift = v[0].like(0x1.8p52);
      return bitcast(v[0] + shift, DType::Int64) - bitcast(shift, DType::Int64);
    });
  }

  Tensor x;
};

/// An element's bin is estimated, and then corrected by comparing with the very formula that gives the edges.
Binning in_even_bins(const Tensor& x, const Bins& bins, bool has_edges_like_data) {
  // The bins are counted in floats, and float32 counts exactly up to here.
  constexpr int64_t kMaxBins = 1 << 24;
  const int64_t bin_count = example_integer(bins.count, "the number of bins");
  guarded_value(bins.count);
  if (bin_count < 1 || bin_count > kMaxBins)
    fail<ValueError>("there are {} bins; expected 1 to {}", bin_count, kMaxBins);
  const auto [low, high] = outer_edges(x, bins);
  const DType spaced = common_dtype({low, high});
  const DType exact = compute_dtype(spaced);
  // NumPy spaces the edges in the dtype of the range, and so rounds at each step if that is a half.
  const auto as_spaced = [&](const Tensor& value) { return astype(astype(value, spaced), exact); };
  const DType rounded = has_edges_like_data ? common_dtype({low, high, x}) : spaced;
  const Tensor margin = astype(low == high, exact) / 2;
  const Tensor first = as_spaced(astype(low, exact) - margin);
  const Tensor last = as_spaced(astype(high, exact) + margin);
  const Tensor count = unrounded_as(bins.count, exact);
  const Tensor width = as_spaced(as_spaced(last - first) / as_spaced(count));
  const auto edge = [&](const Tensor& index) {
    return astype(as_spaced(as_spaced(as_spaced(index) * width) + first), rounded);
  };
  const Tensor indices = astype(arange(astype(bins.count, DType::Int64) + 1), exact);
  const Tensor edges = where(indices == count, astype(last, rounded), edge(indices));
  require(slice(edges, 0, {}, -1) < slice(edges, 0, 1), "there are too many bins for the range; some have no width");
  // The edges of halves can be too uneven for an estimate.
  if (spaced != exact) return between_edges(x, edges);

  // These selections are cheaper than `clip`, which would have to keep a NaN.
  const auto at_most_last = [&](const Tensor& index) { return where(index < count - 1, index, count - 1); };
  const Tensor place = floor(astype(astype(x, promote(x.dtype(), exact)) - first, exact) * (1 / width));
  const Tensor estimate = at_most_last(where(place > 0, place, 0));
  const Tensor next = estimate + 1;
  const Tensor bin = at_most_last(where(x < edge(next), where(x < edge(estimate), estimate - 1, estimate), next));
  const Tensor is_inside = x >= edge(0) && x <= astype(last, rounded);
  return {edges, record(SmallWholeNumber{where(is_inside, bin, -1)}), bin_count};
}

Binning binning_of(const Tensor& data, const Bins& bins, bool has_edges_like_data) {
  const Tensor x = data.dtype() == DType::Bool ? astype(data, DType::UInt8) : data;
  return bins.edges ? between_edges(x, *bins.edges) : in_even_bins(x, bins, has_edges_like_data);
}

}  // namespace

Tensor bincount(const Tensor& x, int64_t length, const std::optional<Tensor>& weights) {
  if (is_float(x.dtype())) fail<TypeError>("the labels have dtype {}; expected integers", name_of(x.dtype()));
  if (length < 0) fail<ValueError>("the length is {}; expected 0 or more", length);
  const Tensor labels = astype(x, DType::Int64);
  if (is_signed(x.dtype()) || bytes_of(x.dtype()) == 8) require(labels >= 0, "a label is negative");
  return totals_by_label(labels, length, weights ? std::optional(astype(*weights, DType::Float64)) : std::nullopt);
}

Histogram histogram(const Tensor& x, const Bins& bins, const HistogramArgs& args) {
  const auto [edges, labels, count] = binning_of(x, bins, true);
  const Tensor totals = totals_by_label(labels, count, args.weights);
  const Tensor counts = args.weights ? astype(totals, args.weights->dtype()) : totals;
  return {args.is_density ? counts / astype(diff(edges), DType::Float64) / sum(counts) : counts, {edges}};
}

Histogram histogramdd(const Tensors& coordinates, const std::vector<Bins>& bins, const HistogramArgs& args) {
  if (coordinates.empty() || bins.size() != coordinates.size())
    fail<ValueError>("there are {} coordinates, and bins for {}", coordinates.size(), bins.size());
  const DType dtype = common_dtype(coordinates);
  Histogram result;
  Tensor labels;
  Tensors shape;
  int64_t cells = 1;
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const Tensor& x = coordinates[i];
    check_is_vector(x, "a coordinate");
    require(x.extent(0) == coordinates[0].extent(0), "is the length of one coordinate, and not of the first",
            x.extent(0));
    const Binning own = binning_of(astype(x, dtype), bins[i], false);
    shape.push_back(own.edges.extent(0) - 1);
    labels = i == 0 ? own.labels : where((labels | own.labels) < 0, -1, labels * shape[i] + own.labels);
    cells = checked_mul(cells, own.count);
    result.edges.push_back(own.edges);
  }
  result.counts = reshape(astype(totals_by_label(labels, cells, args.weights), DType::Float64), shape);
  if (!args.is_density) return result;
  const Tensor total = sum(result.counts);
  for (int64_t axis = 0; const Tensor& edges : result.edges)
    result.counts = result.counts / along_axis(diff(edges), axis++, result.counts.rank());
  result.counts = result.counts / total;
  return result;
}

}  // namespace tilefold
