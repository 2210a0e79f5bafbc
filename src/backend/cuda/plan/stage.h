// Prepares a stage for a GPU: makes its axes canonical, and chooses the *vector axis*, the innermost one, along which a
// thread loads several *lanes* at once.
//
// For dense float32 of shape (1000, 4096), `sum(x, axis=1)` runs along rows: the vector axis is reduced, and the 4
// lanes belong to one output. `sum(x, axis=0)` runs down columns: the vector axis is kept, and each lane has an output.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "kernel/stage.h"
#include "shape/canonical.h"

namespace tilefold {

// These must agree with device/cuda/kit.
inline constexpr int64_t kGpuThreads = 256;
inline constexpr int64_t kGpuMaxThreads = 1024;
inline constexpr int64_t kGpuWarp = 32;
/// The most blocks in a cluster that every card with clusters runs.
inline constexpr int64_t kGpuMaxCluster = 8;
/// The widest load.
inline constexpr int64_t kGpuVectorBytes = 16;

// The limits of 32-bit indices and offsets. Loops may step past their ends by as much again.
inline constexpr int64_t kMaxNarrowPoints = int64_t{1} << 30;
inline constexpr int64_t kMaxNarrowBytes = (int64_t{1} << 31) - 2 * kGpuVectorBytes;

/// How a thread loads or stores the lanes of an operand.
enum class Access : uint8_t { Dense, Reversed, Same, Strided, Crosswise, Bytes, Swapped, Index };

/// An operand's registers, in a kernel that holds its rows there.
struct Holding {
  int64_t slot = 0;
  bool touches_memory = false;  ///< It is loaded from there, or stored there too.
};

/// A stage's axes and vectors on a GPU, for the whole of it or for one tile. They follow from shapes and strides alone.
struct GpuStage {
  /// A tile has one point of each tile axis but the last, of which it has `chunk`. A `chunk` of 0 means no tiles.
  explicit GpuStage(std::shared_ptr<const Stage> source, int64_t chunk = 0);

  /// The same axes and vectors for another stage, which has these of the operands.
  GpuStage with_stage(std::shared_ptr<const Stage> other, std::vector<int64_t> chosen) const;
  /// Narrows the vectors of a stage that goes down columns, if their states would crowd the registers.
  void limit_tracks(int64_t state_bytes);

  const Axis& vector_axis() const { return (runs_along_rows ? reduced : kept).back(); }
  // In an emitted launcher these are expressions in the open extents. Every other member uses the extents' hints.
  Extent extent_of(const Axis& axis) const;
  Extent stride_of(const Axis& axis, int64_t operand) const;
  /// Whether each call chooses the length of the rows.
  bool has_open_length() const;

  /// The axis's length: in vectors for the vector axis, and in elements for any other.
  int64_t steps_along(const Axis& axis) const;
  int64_t kept_points() const { return points_of(kept); }
  int64_t reduced_points() const { return points_of(reduced); }
  int64_t slot_points() const { return points_of(slots); }
  /// The number of outputs that one thread works on at a time.
  int64_t tracks() const { return runs_along_rows ? 1 : lanes; }
  /// Whether the operand is read or written at every element, rather than once for each row.
  bool is_per_element(int64_t operand) const;
  int64_t lanes_of(int64_t operand) const { return is_per_element(operand) ? lanes : tracks(); }
  /// The extent of a kept axis, or of the vector axis, in the last chunk.
  int64_t last_extent(const Axis& axis) const;
  bool is_ragged() const;
  /// Whether rows start with a short vector, so that the rest are aligned.
  bool is_peeled() const { return phase >= 0; }
  /// Whether it is a map with an operand that is dense along another axis, which then counts as its reduced axis.
  bool is_crosswise() const { return cross_steps > 0; }
  bool touches_memory(int64_t operand) const {
    return !holdings.contains(operand) || holdings.at(operand).touches_memory;
  }
  bool needs_wide_indices() const;
  /// The best access for an operand whose first element is at `address`. It never changes the order of accumulation.
  Access access(int64_t operand, int64_t address) const;
  /// The dtypes of the state that the threads of a team exchange.
  std::vector<DType> state_dtypes() const;

  std::shared_ptr<const Stage> stage;
  /// The stage's operands, and then an index of the reduced axes if a fold needs positions, and the phase if it is
  /// peeled. A local operand has the strides of one tile.
  std::vector<Operand> operands;
  Layout layout;
  /// Outermost first, with at least one of each.
  std::vector<Axis> kept;
  std::vector<Axis> reduced;
  std::vector<Axis> tiles;
  std::vector<Axis> slots;  ///< Only for a scatter or a sort: the levels of its results, and their slots.
  bool has_results = true;
  bool runs_along_rows = false;
  int64_t lanes = 1;
  int64_t cut_axis = -1;    ///< The kept axis that is shorter in the last chunk.
  int64_t phase = -1;       ///< An index operand that counts the first operand's elements before each row.
  int64_t cross_steps = 0;  ///< The elements in a vector of a crosswise operand.
  /// In a plain form (plain_first.h): the result of the sweep over outputs that says the row's statistics are right.
  std::optional<int64_t> sureness;
  std::map<int64_t, Holding> holdings;  ///< By operand.
  bool is_unbounded = false;            ///< Its open extents may be of any size.

 private:
  struct OpenAxis {
    Extent extent;
    std::vector<Extent> strides;
  };

  /// One of the stage's own axes. `hints` are the strides of the canonical axis that it is part of.
  OpenAxis open_axis(int64_t source, const std::vector<int64_t>& hints) const;
  /// Throws a ValueError if axes were merged that follow on from each other only for the hints.
  void find_open_axes(const Space& space);
  Space space_for(int64_t chunk);
  /// For a custom stage, all of whose axes count as kept.
  void keep_own_axes(const Dims& extents);
  void make_axes_canonical(const Space& space);
  /// Takes the axes of the results out of the space.
  void find_slots(Space& space);
  void sort_axes();
  void find_cross_axis();
  void choose_lanes();
  void peel(int64_t lead);
  void choose_accesses();
  bool is_dense_along(const Axis& axis, int64_t operand) const;
  /// Whether the operand's rows start at the same place in a vector as those that they are peeled for.
  bool is_in_phase(int64_t operand) const;
  bool can_load_crosswise(int64_t operand) const;
  int64_t points_of(const std::vector<Axis>& axes) const;
  /// The largest power of two that divides each of the operand's strides but the one between lanes.
  int64_t stride_alignment(int64_t operand) const;
  Access access_by_strides(int64_t operand) const;

  int64_t chunk_ = 0;
  int64_t last_chunk_ = 0;
  std::vector<Access> best_access_;
  std::map<int64_t, OpenAxis> open_axes_;  ///< By `Axis::source`. Empty if the stage has no symbols.
};

bool has_symbols(const Stage& stage);

/// The size of a C struct with one field of each dtype.
int64_t struct_bytes(const std::vector<DType>& dtypes);

}  // namespace tilefold
