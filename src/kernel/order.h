#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>

#include "kernel/stage.h"
#include "shape/canonical.h"
#include "support/arithmetic.h"

// The order in which a CPU combines elements, with one type for each kind of stage. An order follows from the layout
// and the dtypes alone, so no thread count, tile size or instruction set changes the bits of a result.
//
// Every order has a *run axis*: the canonical R axis that its innermost loop walks. A *run* is one line of elements
// along that axis, such as one row in `x.sum(1)`.

namespace tilefold {

/// The order of a fold, for each output:
///
/// 1. Each run is cut into leaves of `lanes * leaf_steps` elements. Element j of a leaf goes to lane `j % lanes` at
///    step `j / lanes`.
/// 2. In each pass over a leaf, each lane has `chains` accumulators, which take its steps in rotation for as long as
///    all of them can take a full step. The chains are merged as a tree, and the remaining steps follow one by one.
///    A *rowwise* order has one lane and rotates over all its steps. It then merges the second half of the chains into
///    the first, until one is left.
/// 3. Each lane's leaves are merged as a tree along every R axis in turn, the innermost first.
/// 4. The lanes are merged as a tree.
///
/// With 2 lanes, 2 steps and 1 chain, the sum of the elements a to h is
///
///     ((a + c) + (e + g)) + ((b + d) + (f + h))
///
/// Every tree splits as `tree_split` says. So 2^k items that start at a multiple of 2^k are a subtree, and work may be
/// divided there.
struct FoldOrder {
  /// Whether the elements of one output are spread over several lanes.
  bool has_lanes() const { return lanes > 1; }
  int64_t leaf_elements() const { return lanes * leaf_steps; }
  /// How many elements along an R axis make one item of its tree.
  int64_t item_elements(int64_t axis) const { return axis == run_axis ? leaf_elements() : 1; }
  /// An empty run has one leaf, which gives the identity.
  int64_t item_count(const Layout& layout, int64_t axis) const {
    return std::max<int64_t>(ceil_div(layout.axes[axis].extent, item_elements(axis)), 1);
  }
  /// Which chain is item `position` of the tree that merges the chains.
  int64_t chain_at(int64_t position) const;

  int64_t run_axis = 1;
  int64_t lanes = 1;
  int64_t leaf_steps = 1;
  int64_t chains = 4;
  bool is_rowwise = false;
};

/// The order of a scan. Each run is cut into *intervals* of `interval_steps` steps, and a step is `lanes` neighbouring
/// elements. The carry passes from one interval to the next, and from one run to the next.
///
/// 1. The lanes of a step are scanned by Sklansky's network: for spans of 1, 2, 4 and so on, every lane of an odd span
///    is combined with the last lane of the span before. With this network, unlike others, a running sum of
///    non-negative values never decreases.
/// 2. Each lane is then combined with the interval's last prefix so far, which at first is the identity.
/// 3. Each prefix is combined with the carry to give a result. The interval's last prefix is added to the carry.
///
/// With 4 lanes, the running sums of the first step a, b, c, d are a, a + b, (a + b) + c and (a + b) + (c + d).
///
/// That takes a combination for each level of the network. An order in *stretches* takes one, and suits a costly
/// monoid:
///
/// 1. The interval is cut into a *stretch* of consecutive elements for each lane, which combines them one by one.
/// 2. The stretches' totals are scanned by the network. Each stretch's carry is the interval's, advanced by the total
///    of the stretches before it.
/// 3. Each prefix is combined with its stretch's carry to give a result. The total of all is added to the carry.
struct ScanOrder {
  /// Whether a step has several elements.
  bool has_lanes() const { return lanes > 1; }
  int64_t interval_length() const { return lanes * interval_steps; }
  /// For an interval of this many elements.
  int64_t stretch_length(int64_t length) const { return std::max(ceil_div(length, lanes), kMinStretch); }

  static constexpr int64_t kMinStretch = 4;

  int64_t run_axis = 1;
  int64_t lanes = 1;
  int64_t interval_steps = 1;
  bool has_stretches = false;
};

/// The order of a moving window. It follows from the window's length alone.
///
/// The run is cut into intervals, and each interval into *batches*. Every window that ends within a batch is a suffix
/// of the batch's *tail*, then its *middle*, and then a prefix of the batch itself. Positions past an end of the run
/// are skipped.
///
///     | tail: 0 to 30 elements | middle: whole intervals | batch: up to 16 elements |
///
/// 1. The suffixes start from the middle's total, and take in the tail backwards. The prefixes start from the identity.
/// 2. The middle's total is found in the same way from the totals of intervals, in *blocks* as long as the middle: it
///    is a suffix of the previous block and a prefix of the current one. Both are accumulated in the scanner's carry.
///
/// So an element costs three or four combinations for any window, and only one state per interval is kept. A window of
/// 50 has a tail of 17 elements and a middle of 2 intervals.
struct WindowOrder {
  static constexpr int64_t kInterval = 16;

  constexpr WindowOrder(int64_t axis, const Window& window)
      : run_axis(axis),
        block_intervals(std::max<int64_t>(window.length / kInterval - 1, 0)),
        tail_length(window.length - 1 - block_intervals * kInterval),
        batch_length(std::min(window.length, kInterval)) {}

  /// Work may be divided at the multiples of this.
  constexpr int64_t period() const { return std::max<int64_t>(block_intervals, 1) * kInterval; }

  int64_t run_axis;
  int64_t block_intervals;
  int64_t tail_length;
  int64_t batch_length;
};

/// The order of a scatter. The elements of the R axes, as they lie in memory, are cut into *parts*. Each part combines
/// its elements one by one into a table of its own, with a state for each group. The tables are then merged into the
/// first, one by one.
struct ScatterOrder {
  int64_t run_axis = 1;
  int64_t part_length = 1;
  int64_t parts = 1;
};

/// A map combines nothing, and a custom body has its own order.
struct NoOrder {};

/// A sort is exact, so its order is free. These are its two axes that the layout lacks.
struct SortOrder {
  Axis levels;
  Axis slots;  ///< With strides for the sweep over outputs alone.
};

using Order = std::variant<NoOrder, FoldOrder, ScatterOrder, ScanOrder, WindowOrder, SortOrder>;

/// How many of a tree's items, if it has two or more, belong to its first subtree.
constexpr int64_t tree_split(int64_t items) { return floor_power_of_two(items - 1); }

/// Rows this short are reduced side by side, one lane each.
inline constexpr int64_t kTinyRun = 8;
/// How many steps of a scan or a scatter are loaded together. Down wide rows each step is a stream of its own, and
/// along short rows they are transposed.
inline constexpr int64_t kPieceSteps = 4;
/// The longest inner extent that code may be specialised for.
inline constexpr int64_t kSmallExtent = 16;
/// No longer rows than this are packed, several to a vector. In those, the partial vector at the end costs little.
inline constexpr int64_t kMaxPackedColumns = 63;
/// A body that costs more than this appears only once in the generated code.
inline constexpr int64_t kMaxRepeatedCost = 32;

/// The size of the widest scalar that the main sweep loads, accumulates or stores; for a scan, of the widest operand.
int64_t lane_bytes(const Stage& stage);

/// The maximum number of scalars that a leaf accumulates at once.
int64_t leaf_scalars(const Stage& stage);
/// How many of those scalars have a separate copy in each chain.
int64_t chained_scalars(const Stage& stage);

/// Whether the last axis is a short A axis whose rows lie end to end along `run_axis`, like the channels of pixels.
bool has_packed_columns(const Layout& layout, int64_t run_axis);

/// Whether the last two A axes are the rows and columns of a table in which every operand is constant along each row or
/// down each column, as for pairwise distances or a matrix product.
bool is_pairwise(const Stage& stage, const Layout& layout);

/// Whether indices pick whole rows of a table, as in `table[labels]`, so that one address serves a long vector.
bool picks_rows(const Stage& stage, const Layout& layout);

/// The innermost R axis with several elements, or else the innermost. Scans, windows and scatters run along it.
int64_t innermost_run_axis(const Layout& layout);

// `steps`, if given, replaces the tuned length of a leaf or an interval.
FoldOrder choose_fold_order(const Stage& stage, const Layout& layout, std::optional<int64_t> steps);
ScanOrder choose_scan_order(const Scanner& scanner, const Layout& layout, std::optional<int64_t> steps);
ScatterOrder choose_scatter_order(const Layout& layout, int64_t groups);

}  // namespace tilefold
