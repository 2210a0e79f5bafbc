#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backend/cpu/target.h"
#include "backend/plan/tiling.h"
#include "support/overloaded.h"

// A *loop form* is all that compiled code knows of a layout: how the lanes of a vector lie in memory, and how the loops
// are nested. Sizes and strides are passed at run time, so one kernel serves every layout of the same form. A form
// follows the problem's order, so the choice never changes a result. For `sum` of a dense float32 array:
//
//     (1000, 4096) along axis 1   FoldAlong    a vector is 16 neighbours in one row
//     (1000, 4096) along axis 0   FoldAcross   a vector is 16 columns, each with a sum of its own
//     (1000, 3) along axis 0      FoldPacked   a vector is 16 neighbours in memory, from several rows

namespace tilefold::cpu {

/// Up to this step, loading whole vectors and dropping the elements in between beats a gather.
inline constexpr int64_t kMaxShuffledStep = 4;
/// Shuffles within this many bytes are the cheap ones.
inline constexpr int64_t kPieceBytes = 16;

/// How the lanes of a vector lie in an operand.
struct Access {
  /// Whether each lane walks a dense run of its own, so that what is loaded must be shuffled into lanes.
  bool is_rearranged() const { return is_interleaved || piece > 0; }

  /// Elements from one lane to the next, if the code is specialised for that. Otherwise it reads a stride at run time.
  std::optional<int64_t> step;
  /// The runs are `step` elements long and lie end to end, so whole vectors are loaded and then de-interleaved.
  bool is_interleaved = false;
  /// If not 0, this many elements are loaded from each lane's run at a time, and transposed.
  int64_t piece = 0;
  /// In a scan: the runs that are interleaved or transposed go backwards through memory.
  bool is_backward = false;
  /// In a fold across outputs: all lanes share each element, like the weight of a row, and the run of those is dense.
  /// Its address then needs no register for a stride.
  bool is_dense_factor = false;
};

/// One for each operand of the stage.
using Accesses = std::vector<Access>;

/// One of the loops that a kind of stage can run with.
template <class... Loops>
struct LoopChoice {
  /// Takes a handler for each loop, so that a new loop breaks the build.
  template <class... Handlers>
  decltype(auto) visit(const Handlers&... handlers) const {
    return std::visit(Overloaded{handlers...}, chosen);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(chosen);
  }

  std::variant<Loops...> chosen;
};

/// Vectors lie along the last axis, one row at a time.
struct MapAlong {
  std::vector<bool> is_cached;  ///< For each operand. It is the same in every row, so it needs no prefetch.
};

/// Each row takes a few whole vectors, of which the last overlaps the one before.
struct MapShort {};

/// Rows are short and lie end to end, so a vector spans several of them.
struct MapPacked {
  /// An operand that has only one element for each row, or for each column, is first expanded to match.
  enum class Broadcast : uint8_t { None, PerRow, PerColumn };

  /// The length of a row, if the code is specialised for it. Otherwise it takes any up to kMaxPackedColumns.
  std::optional<int64_t> columns;
  /// For each operand. The `step` of an operand that is broadcast is between its own elements.
  std::vector<Broadcast> broadcasts;
};

struct MapForm {
  LoopChoice<MapAlong, MapShort, MapPacked> loop;
  int64_t width = 1;       ///< Lanes in a vector, which may take several registers.
  int64_t tail_width = 1;  ///< The same for the elements that are left after the last whole vector.
  Accesses access;
  /// The outputs whose buffers the stage also loads. They stay in cache, and no element of theirs may be stored twice.
  std::vector<int64_t> overwritten = {};
};

/// The innermost loop of a fold, which takes a vector of leaves through their steps.
struct LeafLoop {
  int64_t chains = 1;   ///< As in FoldOrder.
  int64_t streams = 1;  ///< Vectors of leaves, far apart in memory, that are folded in the same loop.
  /// The body is too expensive to repeat for each chain and pass, so it runs once, into a buffer.
  bool is_buffered = false;
  /// Two chains take each instruction in turn. A long step leaves the processor idle if they follow one another.
  bool pairs_chains = false;
  std::optional<int64_t> unrolled_run;  ///< The length of the run, if it is short enough to unroll.
};

/// The lanes are neighbours on the run axis, and belong to one output.
struct FoldAlong {
  LeafLoop leaf;
};

/// The lanes are neighbours in memory, where the elements of a few outputs alternate, like the channels of pixels. The
/// code serves any number of columns, which it finds as the `ColumnsLeft` of a step along the run.
struct FoldPacked {
  LeafLoop leaf;
};

/// Each lane is an output of its own. They are neighbours on the innermost A axis.
struct FoldAcross {
  LeafLoop leaf;
};

/// For rows of middling length. Each row is read along the run with one chain in each lane. Then the chains of `width`
/// rows are merged together, which leaves a lane for each row.
struct FoldRowwise {
  int64_t chains = 1;
};

/// For a pairwise fold, such as a matrix product: FoldAcross on several rows at once, which share each load.
/// The tile's columns are first copied into a *panel*, strip by strip, which each block of rows then streams through.
struct FoldBlocked {
  /// Whether a block's rows are copied too, and how the vectors of that copy lie.
  enum class RowCopy : uint8_t { None, AlongRun, AcrossRows };

  int64_t rows = 1;
  RowCopy row_copy = RowCopy::None;
  Accesses row_access = {};  ///< For the vectors of the copy.
};

struct FoldForm {
  /// Whether each lane of a leaf's state belongs to a different output.
  bool has_output_per_lane() const {
    return loop.visit([](const OneOf<FoldAlong, FoldPacked> auto&) { return false; },
                      [](const OneOf<FoldAcross, FoldRowwise, FoldBlocked> auto&) { return true; });
  }
  /// Whether the lanes of a vector belong to several outputs, on the innermost A axis.
  bool spans_columns() const { return has_output_per_lane() || loop.is<FoldPacked>(); }
  /// FoldOrder::lanes.
  int64_t lanes_per_output() const { return has_output_per_lane() ? 1 : width; }
  bool is_buffered() const {
    return loop.visit([](const OneOf<FoldAlong, FoldPacked, FoldAcross> auto& own) { return own.leaf.is_buffered; },
                      [](const OneOf<FoldRowwise, FoldBlocked> auto&) { return false; });
  }

  LoopChoice<FoldAlong, FoldPacked, FoldAcross, FoldRowwise, FoldBlocked> loop;
  int64_t width = 1;  ///< Lanes in a vector.
  int64_t leaf_steps = 1;
  Accesses element_access = {};
  Accesses output_access = {};
};

/// Each lane has a run of its own. All of them share their labels, so a group's states are one vector.
struct ScatterAcross {};

/// There are too few runs for that. Elements are computed in vectors along a run, and added to the table one by one.
struct ScatterSingle {
  bool prefetches_table = false;  ///< The table is too large for a core's own caches.
};

struct ScatterForm {
  LoopChoice<ScatterAcross, ScatterSingle> loop;
  int64_t width = 1;  ///< Lanes in a vector of states.
  Accesses element_access = {};
  Accesses output_access = {};
};

/// The lanes are neighbours in one run, and are scanned within the register.
struct ScanAlong {};

/// Each lane takes consecutive elements of one interval, which is transposed through the stack. See
/// ScanOrder::has_stretches.
struct ScanStretches {};

/// Each lane has a run of its own.
struct ScanAcross {};

/// ScanAcross, but a *piece* of several steps is loaded before any of them is stored.
struct ScanInPieces {
  int64_t steps = 1;
  bool is_whole_run = false;  ///< Every run is exactly one piece.
};

struct ScanForm {
  bool has_run_per_lane() const {
    return loop.visit([](const OneOf<ScanAlong, ScanStretches> auto&) { return false; },
                      [](const OneOf<ScanAcross, ScanInPieces> auto&) { return true; });
  }
  /// ScanOrder::lanes.
  int64_t lanes_per_run() const { return has_run_per_lane() ? 1 : width; }

  LoopChoice<ScanAlong, ScanStretches, ScanAcross, ScanInPieces> loop;
  int64_t width = 1;  ///< Lanes in a vector.
  int64_t interval_steps = 1;
  bool is_split = false;  ///< Several threads share a run, and keep their prefixes in memory until the carry arrives.
  Accesses access = {};
};

/// Each lane has a run of its own, or a stretch of a long one.
struct WindowForm {
  int64_t width = 1;  ///< Lanes in a vector.
  Accesses access = {};
  /// How many intervals a strip takes at a time. Those share the transposing of their elements.
  int64_t span_intervals = 1;
  bool is_centred = false;  ///< So the last windows end past the run.
};

using LoopForm = std::variant<MapForm, FoldForm, ScatterForm, ScanForm, WindowForm>;

/// For a stage that has outputs and is not custom. `reads_memory` says that its elements come from main memory.
LoopForm choose_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory);

/// Whether the elements that a stage reads are too many for the last cache.
bool outgrows_caches(const Stage& stage, const Platform& platform);

/// Whether a fold stage visits each element once, with so little arithmetic that memory limits its speed.
bool is_light(const Stage& stage);

// The parts of `choose_form`.

MapForm choose_map_form(const Problem& problem, const Tiling& tiling, const Target& target);
FoldForm choose_fold_form(const Problem& problem, const Tiling& tiling, const Target& target, bool reads_memory);
ScatterForm choose_scatter_form(const Problem& problem, const Tiling& tiling, const Target& target);
ScanForm choose_scan_form(const Problem& problem, const Tiling& tiling, const Target& target);
WindowForm choose_window_form(const Problem& problem, const Tiling& tiling, const Target& target);

/// For lanes that lie along `axis`. The code is specialised for the operand's step only if that is within the limits.
Access access_for(const Stage& stage, const Axis& axis, int64_t operand, int64_t min_step, int64_t max_step);

/// The vector registers that a fold's accumulators may take. A quarter is left for loads, constants and temporaries.
inline int64_t registers_for_states(const Target& target) { return target.vector_registers * 3 / 4; }

/// Finding a row and checking its address takes a dozen instructions, so a vector takes as much of the row as fits in
/// registers, if each lane has this many live `values`.
int64_t width_of_picked_rows(const Problem& problem, const Target& target, int64_t values);

/// Whether a tile has at least two whole rows of the innermost A axis.
bool has_several_rows(const Layout& layout, const Tiling& tiling);

}  // namespace tilefold::cpu
