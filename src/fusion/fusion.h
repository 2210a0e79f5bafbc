#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "graph/binding.h"
#include "kernel/program.h"
#include "transforms/scaled_statistics.h"

namespace tilefold {

/// The defaults are for every CPU. They do not depend on the host, because they can change a result's bits.
struct FusionLimits {
  /// The maximum size, per tile, of a value that is stored only to avoid computing it twice.
  int64_t kept_bytes = 256 << 10;
  /// The maximum number of state scalars in one sweep. Further reductions over the same axes read the input again.
  int64_t state_scalars = 24;
  /// Whether Program::scalars takes the extents that it needs as parameters, so that it works for other shapes too.
  bool opens_extents = false;
  /// Whether moving windows are rewritten as scans and maps.
  bool splits_windows = false;
  /// A short selection becomes a network if it has this many rows. Each length of row is compiled anew, so a CPU needs
  /// enough work to pay for that.
  int64_t network_rows = 1024;
  /// Whether to keep the nodes that detect and repair overflow in statistics. Only the CPU runs them.
  bool rescues = true;
  /// The statistics that are kept in range by scaled sums beside the plain ones.
  std::optional<ScaledScope> scaled_statistics = {};
  /// Whether matrix products are left to a matrix unit, and so fused with nothing. `outs` must then be row-major.
  bool isolates_products = false;
  /// Whether attention over many keys takes them a chunk at a time. The shapes must then have no symbols.
  bool has_online_softmax = true;
  /// If set, a softmax of longer rows sums their exponentials in the same sweep that finds their peaks.
  std::optional<int64_t> longest_held_row = {};
};

/// Turns a graph into kernels, for the shapes and strides of one call. `outs` is either empty, or has for each output
/// the layout that the caller has chosen, or null. The passes are, in order: online_softmax.h, shifted_sums.h,
/// layouts.h, epilogues.h, placement.h, stage_writer.h and grouping.h.
///
/// For example, `x / x.sum(1, keepdims=True)` becomes one kernel that is tiled over rows. Its first stage folds each
/// row into a local temporary, and its second divides by that.
///
/// If the binding has symbols and no assumptions, the program is valid for every value of the symbols. Their hints
/// must be at least 2, since they decide what is worth storing and which axes are worth tiling.
Program fuse_graph(const Graph& graph, const Binding& binding, std::span<const Spec* const> outs,
                   const FusionLimits& limits = {});

/// The same, with every result in row-major order.
Program fuse_into_rows(const Graph& graph, const Binding& binding, const FusionLimits& limits = {});

}  // namespace tilefold
