#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/cpu/target.h"
#include "backend/plan/tiling.h"

namespace tilefold::cpu {

/// Up to this step, loading whole vectors and dropping the elements in between beats a gather.
inline constexpr int64_t kMaxShuffledStep = 4;
/// Shuffles within this many bytes are the cheap ones.
inline constexpr int64_t kPieceBytes = 16;

/// How the lanes of a vector lie in an operand.
struct Access {
  bool is_turned() const { return is_interleaved || piece > 0; }

  /// Elements from one lane to the next, if the code is written for that number. Otherwise it is told a stride.
  std::optional<int64_t> step;
  /// The lanes' runs lie end to end, so whole vectors are loaded and then dealt out.
  bool is_interleaved = false;
  /// If not 0, the lanes' runs are dense, and are copied so many elements at a time and transposed.
  int64_t piece = 0;

  /// In a map: the operand has one element for each row or column, and `step` is from one of those to the next.
  enum class Spread : uint8_t { None, PerRow, PerColumn };
  Spread spread = Spread::None;
  /// In a scan: the runs that are interleaved or transposed go down through memory.
  bool is_backward = false;
};

/// All that compiled code knows of a layout. A vector lies in one of three ways:
///
///     along   lanes > 1, period = 1   neighbours on the run axis, for one output
///     packed  lanes > 1, period > 1   neighbours in memory, where `period` columns alternate along the run
///     across  lanes = 1               neighbours on the innermost A axis, each with a leaf of its own
///
/// Vectors that lie across may be *blocked*: several rows, on the next A axis, are folded at once. Or they are
/// *rowwise*: only states lie across, and elements are loaded along the run, `chains` at a time. In a map a vector
/// lies along the last axis, or is packed, over whole rows of `period` columns; what whole vectors leave
/// is taken `lanes` at a time.
struct Form {
  bool is_across() const { return lanes == 1; }
  std::string to_string() const;

  int64_t lanes = 1;
  int64_t width = 1;  ///< Entries in a vector.
  int64_t period = 1;
  int64_t leaf_steps = 1;
  int64_t chains = 1;
  int64_t block_rows = 1;
  int64_t streams = 1;  ///< Leaves, far apart, that are folded in one loop.
  bool is_rowwise = false;
  bool has_any_period = false;  ///< In a map: `period` is only the most columns, and the code is told how many.
  /// The body is too long to be repeated for each chain and pass, and is run once, into a buffer. A scan keeps
  /// its prefixes so in a Group.
  bool is_buffered = false;
  std::optional<int64_t> run;          ///< The run's length, if it is short enough to unroll.
  std::vector<Access> element_access;  ///< One per operand.
  std::vector<Access> output_access;
  int64_t piece_steps = 0;     ///< In a scan: how many are loaded at a time, if more than one.
  bool has_far_table = false;  ///< In a keyed fold: the table is too large for a core's own caches.
};

/// Whether its folds take each element once, with so little arithmetic that they wait for memory.
bool is_light(const Stage& stage);

/// Whether the elements that a stage reads are too many for the last cache.
bool outgrows_caches(const Stage& stage, const Platform& platform);

/// For lanes that lie along the axis. Code is written for a step only between the two given.
Access access_for(const Stage& stage, const Axis& axis, int64_t operand, int64_t least_step, int64_t most_step);

/// `reads_memory` is as in Surroundings.
Form choose_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory);
Form choose_scan_form(const Problem& problem, const Tiling& tiling, const Target& target);
Form choose_map_form(const Problem& problem, const Tiling& tiling, const Target& target);

/// The canonical axis whose stride separates the lanes of a vector.
int64_t lane_axis(const Problem& problem, const Form& form);

}  // namespace tilefold::cpu
