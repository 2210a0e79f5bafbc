#pragma once

#include <cstdint>
#include <span>

#include "graph/binding.h"
#include "kernel/program.h"

namespace tilefold {

/// The defaults serve every CPU. They are not the host's numbers, since they have a say in a result's bits.
struct FusionLimits {
  /// The most that a value may take in one tile, if it is stored only so that it need not be computed again.
  int64_t kept_bytes = 256 << 10;
  /// The most scalars of state that one sweep folds. Further reductions over the same axes read the input again.
  int64_t state_scalars = 24;
  /// Whether Program::scalars takes the extents that it needs as parameters, and so serves other shapes too.
  bool opens_extents = false;
  /// Whether moving windows are rewritten as scans and maps.
  bool splits_windows = false;
  /// Whether statistics keep their range steps and corrections, which only a CPU runs.
  bool rescues = true;
};

/// Turns a graph into kernels, for the shapes and strides of one call. `outs` is empty, or has for each output the
/// layout that the caller has chosen, or null.
Program fuse_graph(const Graph& graph, const Binding& binding, std::span<const Spec* const> outs,
                   const FusionLimits& limits = {});

}  // namespace tilefold
