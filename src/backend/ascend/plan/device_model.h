// What a tile costs a processor that copies it into local memory. Freestanding, like the solver.

#pragma once

#include "backend/plan/tile_space.h"

namespace tilefold {

// In cycles of one core. The rate is that of CANN's platform files; the rest are estimates that no device has checked.
constexpr double kDeviceBytesPerCycle = 31;
constexpr double kDeviceCopyCycles = 400;
constexpr double kDeviceBurstCycles = 1;
constexpr double kDeviceBarrierCycles = 1500;
constexpr double kDeviceCoreStartCycles = 0.5;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kLanes = 64;
/// The operations for each vector of an array that a tile transposes.
constexpr int64_t kTransposeOperations = 6;
/// If the last axis is kept, each value of a shared array takes this many elements of its plane.
constexpr int64_t kSharedPitch = 16;

/// Those estimates are rough, so a tiling that leaves over a quarter of the cores idle on a large array is penalised.
constexpr double idle_penalty(int64_t elements, int64_t used_cores, int64_t cores) {
  constexpr int64_t kManyElementsPerCore = 1 << 18;
  return elements / cores >= kManyElementsPerCore && 4 * used_cores < 3 * cores ? 4 : 1;
}

/// The fields of a Platform that the planner needs.
struct DeviceLimits {
  int64_t cores = 1;
  int64_t local_bytes = 0;
  int64_t tree_bytes = 0;
  int64_t block_bytes = 1;
  int64_t cache_line_bytes = 1;
  int64_t vector_bytes = 1;
  int64_t max_bursts = 0;
  int64_t sub_blocks = 1;
  bool has_registers = true;
};

/// What Ascend C keeps at the top of a 910B's Unified Buffer: 256 bytes that the platform's query leaves out, and below
/// those the scratch of calls such as Select.
constexpr int64_t kHiddenBytes = 256;
constexpr int64_t kLibraryScratchBytes = 8 << 10;

/// The limits of a chip without vector registers, from those that its platform gives. The kit needs a bench there.
constexpr DeviceLimits without_registers(DeviceLimits limits) {
  constexpr int64_t kBenchBytes = 8 << 10;
  limits.local_bytes = solver::larger(limits.local_bytes - kLibraryScratchBytes - kBenchBytes, 0);
  limits.has_registers = false;
  return limits;
}

/// What a tile of a stage needs.
struct DeviceNeeds {
  int64_t item_bytes = 4;       ///< Of the first operand.
  int64_t narrowest_bytes = 4;  ///< Of the operands whose rows are padded to whole blocks.
  int64_t narrowest_output_bytes = 4;
  // What all the buffers take for each element of a tile, for each step along its R axes, and for each of its outputs.
  int64_t element_bytes = 0;
  int64_t shared_bytes = 0;
  int64_t output_bytes = 0;
  int64_t copies = 1;       ///< 2 if those allow for double buffering.
  int64_t state_bytes = 0;  ///< 0 for a stage that has no tree and no Group.
  int64_t streams = 1;      ///< The arrays that are copied for each tile.
  int64_t operations = 1;   ///< For each element.
  // Whether an operand is contiguous along the last axis, and whether one is along the axis before it instead.
  bool has_lengthwise = true;
  bool has_crosswise = false;
  bool transposes = false;
  bool takes_all_of_r = false;
  bool takes_one_a_axis = false;
  bool may_group = true;
  bool deals_r_chunks = false;      ///< Tiles are independent along the R axes too.
  bool reads_groups_twice = false;  ///< Under Group it makes a second pass, as a scan does.
};

/// The constraints and the cost of the Base and Group templates, for the solver, over at most nine axes.
class DeviceModel {
 public:
  /// `extents` must outlive the model. If `block_length` is not 0, it is the tile's size along the R axis `run_axis`.
  DeviceModel(const int64_t* extents, int rank, const DeviceLimits& limits, const DeviceNeeds& needs, int run_axis = 0,
              int64_t block_length = 0)
      : space_(extents, rank),
        limits_(limits),
        needs_(needs),
        granule_(solver::chunks_in(limits.block_bytes, needs.narrowest_bytes)),
        output_granule_(solver::chunks_in(limits.block_bytes, needs.narrowest_output_bytes)),
        elements_(extents[0] * space_.inner_size(0) * extents[1] * space_.inner_size(1)),
        variables_(space_.variables(limits.cores)) {
    for (int64_t rest = extents[1] * space_.inner_size(1); rest > 1; rest /= 2) ++tree_levels_;
    solver::Variable& tail = variables_.slots[rank - 1];
    align(tail, granule_);
    // A scan's carry passes from one row to the next, so a tile may hold part of only one row.
    for (int axis = 1; axis < run_axis; axis += 2) variables_.slots[axis].max = 1;
    if (block_length > 0) variables_.slots[run_axis].min = variables_.slots[run_axis].max = block_length;
    for (int axis = 1; axis < rank && needs.takes_all_of_r; axis += 2) variables_.slots[axis].min = extents[axis];
    for (int axis = 0; axis < rank - 2 && needs.takes_one_a_axis; axis += 2) variables_.slots[axis].max = 1;
    if (needs.has_crosswise) variables_.slots[rank - 2].order = tail.order = 0;
    if (needs.transposes && needs.has_crosswise && !limits.has_registers) align_bursts(variables_.slots[rank - 2]);
    // A short axis that the arrays lie along stays whole, if that fits.
    if (solver::Variable& across = variables_.slots[rank - 2]; needs.has_crosswise && across.max <= kLanes) {
      const int64_t shortest = across.min;
      across.min = across.max;
      if (!fits(solver::Solver(*this).smallest())) across.min = shortest;
    }

    // A deep tree of large states may need more than is set aside for it.
    limits_.tree_bytes = solver::larger(limits.tree_bytes, tree_bytes(solver::Solver(*this).smallest()));
    if (space_.innermost(kKept) != rank - 1) return;
    // If the tree has room for only a few blocks of columns, allow quarter blocks, so that the load can be balanced.
    if (4 * tree_bytes(solver::Solver(*this).smallest()) > limits_.tree_bytes)
      align(tail, solver::chunks_in(granule_, 4));
    // Keep the last axis's bursts at least a cache line long, if that fits and leaves every core some work.
    const int64_t line = solver::chunks_in(limits.cache_line_bytes, needs.item_bytes);
    if (tail.max / limits.cores < line) return;
    const int64_t shortest = tail.min;
    tail.min = solver::rounded_up(line, granule_);
    if (!fits(solver::Solver(*this).smallest())) tail.min = shortest;
  }

  const DeviceLimits& limits() const { return limits_; }
  const solver::Variables& variables() const { return variables_; }

  bool fits(const solver::Point& tile) const {
    if (limits_.max_bursts > 0 && tile[space_.rank() - 2] > limits_.max_bursts) return false;
    // Sizes are compared as floats first, since their product may overflow.
    const double elements =
        static_cast<double>(space_.size(tile, kKept)) * static_cast<double>(space_.size(tile, kReduced));
    if (elements > static_cast<double>(limits_.local_bytes)) return false;
    // A gather of halves has 16-bit indices.
    if (needs_.transposes && pre_bytes(tile) / kWordBytes > UINT16_MAX) return false;
    // Rows of one output are folded one after another, so their rounding errors add up.
    const int last = space_.rank() - 1;
    if (last % 2 == kReduced && space_.size(tile, kReduced) / tile[last] > kMaxLines) return false;
    return buffer_bytes(tile) + limits_.tree_bytes <= limits_.local_bytes && tree_bytes(tile) <= limits_.tree_bytes;
  }

  double cost(const solver::Point& tile) const {
    const int64_t r_chunks = space_.loop_count(tile, kReduced);
    const int64_t r_loops = needs_.deals_r_chunks ? 1 : r_chunks;
    const int64_t a_loops = space_.loop_count(tile, kKept) * (needs_.deals_r_chunks ? r_chunks : 1);
    const int64_t groups = group_count(tile, a_loops, r_loops);
    const double outputs = kDeviceCopyCycles + static_cast<double>(post_bytes(tile)) / kDeviceBytesPerCycle;
    const int64_t passes = groups > 1 && needs_.reads_groups_twice ? 2 : 1;
    const double chunk = static_cast<double>(passes * solver::chunks_in(r_loops, groups)) * tile_cycles(tile) + outputs;
    const int64_t cores = solver::smaller(a_loops * groups, limits_.cores);
    const int64_t partial_bytes = groups * unit(tile, kKept) * needs_.state_bytes;
    const double merging =
        groups == 1 ? 0 : kDeviceBarrierCycles + outputs + static_cast<double>(partial_bytes) / kDeviceBytesPerCycle;
    const double cycles = static_cast<double>(solver::chunks_in(a_loops, limits_.cores)) * chunk + merging +
                          static_cast<double>(cores) * kDeviceCoreStartCycles;
    return cycles * idle_penalty(elements_, cores, limits_.cores);
  }

  /// `r_group_count` is 0 for Base.
  TilingData describe(const solver::Point& tile) const {
    TilingData data = space_.describe(tile);
    const int last = space_.rank() - 1;
    const int64_t padded_tail = solver::rounded_up(tile[last], granule_);
    if (data.r_split_axis == last) {
      data.r_padded_chunk_length = padded_tail;
    } else if (data.a_split_axis != last) {
      int64_t& inner = last % 2 == kKept ? data.a_inner_size : data.r_inner_size;
      inner = inner / tile[last] * padded_tail;
    }
    data.row_pitch = padded_tail;
    data.element_buffer_bytes = pre_bytes(tile);
    data.output_buffer_bytes = post_bytes(tile);
    data.tree_buffer_bytes = limits_.tree_bytes;
    deal_to_cores(data, limits_.cores, needs_.deals_r_chunks ? data.r_chunk_count : 1);
    if (const int64_t groups = group_count(tile, data.a_chunk_count, data.r_chunk_count); groups > 1) {
      data.r_group_count = groups;
      data.used_cores = groups * data.a_chunk_count;
    }
    return data;
  }

  int64_t buffer_bytes(const solver::Point& tile) const {
    return (needs_.element_bytes * pre_bytes(tile) + needs_.shared_bytes * shared_bytes(tile) +
            needs_.output_bytes * post_bytes(tile)) /
           kWordBytes;
  }

  /// These three are for one plane of words.
  int64_t shared_bytes(const solver::Point& tile) const {
    return unit(tile, kReduced) * (space_.rank() % 2 == 0 ? 1 : kSharedPitch) * kWordBytes;
  }
  int64_t pre_bytes(const solver::Point& tile) const { return unit(tile, kKept) * unit(tile, kReduced) * kWordBytes; }
  int64_t post_bytes(const solver::Point& tile) const {
    return solver::rounded_up(unit(tile, kKept), output_granule_) * kWordBytes;
  }

  /// The tree is counted at its deepest, so that a larger tile never fits better.
  int64_t tree_bytes(const solver::Point& tile) const {
    return tree_levels_ * post_bytes(tile) / kWordBytes * needs_.state_bytes;
  }

 private:
  static constexpr int64_t kMaxLines = 128;

  /// Without registers, each burst of a transposed array is padded to whole blocks, and a tile has no room for that.
  void align_bursts(solver::Variable& across) {
    const solver::Variable unaligned = across;
    if (across.min == 1) align(across, granule_);
    if (!fits(solver::Solver(*this).smallest())) across = unaligned;
  }

  /// The number of a tile's points along the A axes or the R axes, with the last axis padded to whole blocks.
  int64_t unit(const solver::Point& tile, int kind) const {
    const int last = space_.rank() - 1;
    int64_t points = last % 2 == kind ? solver::rounded_up(tile[last], granule_) : 1;
    for (int axis = kind; axis < last; axis += 2) points *= tile[axis];
    return points;
  }

  /// Every A chunk gets the same number of cores, and all must run at once to meet at the barrier. The second phase
  /// loads each group's partial states as a row of one buffer: in place of the tile's, or for a scan of the tree.
  int64_t group_count(const solver::Point& tile, int64_t a_loops, int64_t r_loops) const {
    if (!needs_.may_group || needs_.state_bytes == 0 || a_loops > limits_.cores / 2 || r_loops < 2) return 1;
    const int64_t busy = solver::chunks_in(a_loops * r_loops, solver::chunks_in(a_loops * r_loops, limits_.cores));
    const int64_t groups = solver::smaller(solver::chunks_in(busy, a_loops), limits_.cores / a_loops);
    const int64_t room =
        limits_.tree_bytes + (needs_.reads_groups_twice ? 0 : needs_.element_bytes * pre_bytes(tile) / kWordBytes);
    return solver::larger(solver::smaller(groups, room / (post_bytes(tile) / kWordBytes * needs_.state_bytes)), 1);
  }

  double tile_cycles(const solver::Point& tile) const {
    const int last = space_.rank() - 1;
    const auto elements = static_cast<double>(space_.size(tile, kKept) * space_.size(tile, kReduced));
    // Each stretch of memory wastes half a cache line at either end.
    int64_t stretch = tile[last];
    for (int axis = last; axis > 0 && tile[axis] == space_.extent(axis); --axis) stretch *= tile[axis - 1];
    double stretches = elements / static_cast<double>(stretch);
    double bursts = elements / static_cast<double>(tile[last]);
    if (needs_.has_crosswise) {
      const bool is_whole = !needs_.has_lengthwise && tile[last - 1] == space_.extent(last - 1);
      const double across = elements / static_cast<double>(tile[last - 1] * (is_whole ? tile[last] : 1));
      stretches = needs_.has_lengthwise ? (stretches + across) / 2 : across;
      bursts = needs_.has_lengthwise ? (bursts + across) / 2 : across;
    }
    const double bytes =
        elements * static_cast<double>(needs_.item_bytes) + stretches * static_cast<double>(limits_.cache_line_bytes);
    const double copy = kDeviceCopyCycles + bytes / kDeviceBytesPerCycle + bursts * kDeviceBurstCycles;
    const int64_t vectors =
        unit(tile, 1 - last % 2) * solver::chunks_in(unit(tile, last % 2) * kWordBytes, limits_.vector_bytes);
    return static_cast<double>(needs_.streams) * copy + static_cast<double>(vectors * needs_.operations);
  }

  TileSpace space_;
  DeviceLimits limits_;
  DeviceNeeds needs_;
  int64_t granule_;
  int64_t output_granule_;
  int64_t elements_;
  int64_t tree_levels_ = 1;
  solver::Variables variables_;
};

}  // namespace tilefold
