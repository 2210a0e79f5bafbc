// Histograms, inside a fused function, on a CPU. They are grouped sums, and follow NumPy 2.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tilefold/tensor.h"

namespace tilefold {

/// How often each integer below `length` occurs, as int64, or the float64 sum of its weights. Any other is an error.
TILEFOLD_API Tensor bincount(const Tensor& x, int64_t length, const std::optional<Tensor>& weights = {});

/// Each bin includes its left edge, and the last one also its right.
struct Bins {
  Tensor count = 10;  ///< A known integer.
  /// Of even bins. By default it is that of the data.
  std::optional<std::pair<Tensor, Tensor>> range = {};
  /// A vector that never falls, in place of the other two.
  std::optional<Tensor> edges = {};
};

struct HistogramArgs {
  std::optional<Tensor> weights = {};  ///< Of the shape of the data.
  bool is_density = false;
};

struct Histogram {
  Tensor counts;
  Tensors edges;  ///< For each dimension of `counts`.
};

/// Elements outside the bins, and NaNs, are left out. The counts are int64, or have the dtype of the weights.
TILEFOLD_API Histogram histogram(const Tensor& x, const Bins& bins = {}, const HistogramArgs& args = {});
/// Of points with these coordinates, which have one shape. The counts are float64.
TILEFOLD_API Histogram histogramdd(const Tensors& coordinates, const std::vector<Bins>& bins,
                                   const HistogramArgs& args = {});
inline Histogram histogram2d(const Tensor& x, const Tensor& y, const Bins& x_bins = {}, const Bins& y_bins = {},
                             const HistogramArgs& args = {}) {
  return histogramdd({x, y}, {x_bins, y_bins}, args);
}

}  // namespace tilefold
