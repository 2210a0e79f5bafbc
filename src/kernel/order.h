#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "kernel/stage.h"
#include "shape/canonical.h"
#include "support/arithmetic.h"

namespace tilefold {

/// The order in which a CPU combines the elements of one output. It follows from the layout and the dtypes alone, so
/// no thread count, tile size or instruction set changes a result's bits.
///
/// 1. The run axis is cut into leaves of `lanes * leaf_steps` elements. Element j of a leaf goes to lane `j % lanes`
///    at step `j / lanes`.
/// 2. In each pass over a leaf, each lane deals the steps of whole groups of `chains` full steps to that many chains,
///    merges the chains as a tree, and folds in the remaining steps one by one. In a *rowwise* order, which has one
///    lane, all steps are dealt, and the first half of the chains takes in the second until one is left.
/// 3. Each lane's leaves are merged as a tree along every R axis in turn, the innermost first.
/// 4. The lanes are merged as a tree.
///
/// Every tree splits as `tree_split` says, so an aligned run of 2^k items is a subtree, and work may be cut there.
///
/// A scan takes the runs of its last R axis in turn. A leaf is an interval, and each step is `lanes` neighbours.
///
/// 1. A step's lanes are scanned by Sklansky's network: for spans of 1, 2, 4 and so on, every lane of an odd span
///    follows the last lane of the span before. Unlike other networks, it never lowers a sum of non-negative values.
/// 2. Each of them then follows the interval's last prefix so far, which at first is the identity.
/// 3. The carry makes results of the prefixes, and takes in the last of each interval.
struct Order {
  int64_t leaf_elements() const { return lanes * leaf_steps; }
  /// How many elements along an R axis make one item of its tree.
  int64_t item_elements(int64_t axis) const { return axis == run_axis ? leaf_elements() : 1; }
  /// An empty run has one leaf, which gives the identity.
  int64_t item_count(const Layout& layout, int64_t axis) const {
    return std::max<int64_t>(ceil_div(layout.axes[axis].extent, item_elements(axis)), 1);
  }
  /// The chain at a place in the tree that merges them.
  int64_t chain_at(int64_t place) const;
  std::string to_string() const;

  int64_t run_axis = 1;
  int64_t lanes = 1;
  int64_t leaf_steps = 1;
  int64_t chains = 4;
  bool is_scan = false;
  bool is_rowwise = false;
};

/// How many of a tree's items, if it has two or more, belong to its earlier subtree.
constexpr int64_t tree_split(int64_t items) { return floor_power_of_two(items - 1); }

/// Rows this short are reduced side by side, one lane each.
inline constexpr int64_t kTinyRun = 8;
/// The steps of a scan that are loaded together: down wide rows, each of which is a stream of its own, or along short
/// ones, which are transposed.
inline constexpr int64_t kScanPiece = 4;
/// The longest inner extent that code may be specialised for.
inline constexpr int64_t kSmallExtent = 16;
/// A body that costs more is not repeated in the code.
inline constexpr int64_t kMaxRepeatedCost = 32;

/// The size of the widest scalar that the main sweep loads, accumulates or stores; for a scan, of the widest operand.
int64_t lane_bytes(const Stage& stage);

/// The most scalars that a leaf accumulates at once.
int64_t leaf_scalars(const Stage& stage);
/// Those of them that each chain has its own copy of.
int64_t chained_scalars(const Stage& stage);

/// Whether the last axis is a short A axis that continues evenly along `run_axis`, like the channels of pixels.
bool has_packed_columns(const Layout& layout, int64_t run_axis);

/// Whether the last two A axes are the rows and columns of a table in which every operand is the same all along each
/// row or all down each column, as for pairwise distances or a matrix product.
bool is_pairwise(const Stage& stage, const Layout& layout);

/// The run axis of a scan.
int64_t scanned_axis(const Layout& layout);

/// `leaf_steps`, if given, replaces the tuned length of a leaf.
Order choose_order(const Stage& stage, const Layout& layout, std::optional<int64_t> leaf_steps = {});

}  // namespace tilefold
