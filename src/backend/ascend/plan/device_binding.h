// Tiles a custom operation for a device, and binds it to sub-blocks. Freestanding, like the rest of the planner.

#pragma once

#include "backend/ascend/plan/device_plan.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

constexpr int kMaxLayouts = 32;

/// What a custom operation and the element-wise steps around it need, whatever their shape.
struct BindingNeeds {
  bool is_bound = true;  ///< If not, sub-block 0 takes it all.
  int batch_rank = 0;
  PlaneBytes planes;
  /// For each distinct array shape, a bit for each axis that it has. An array is row-major in its plane, and each row
  /// starts on a block.
  uint32_t layouts[kMaxLayouts] = {};
};

/// One parallel axis is cut. A *row* is one point of it and of the parallel axes before it. The rows are split evenly
/// among the cores, whose number is a multiple of `sub_blocks`, and each walks its own in tiles.
///
/// In its TilingData, the A loops count rows, and the last axis of every array is padded to a multiple of `row_pitch`.
class BindingPlanner {
 public:
  /// The arguments must outlive the planner. `space.reduced` has the axes that a tile takes whole.
  BindingPlanner(const StridedSpace& space, const BindingNeeds& needs, const DeviceLimits& limits)
      : space_(space),
        needs_(needs),
        limits_(limits),
        alignment_(solver::chunks_in(limits.block_bytes, needs.planes.narrowest)) {}

  /// Cuts the outermost axis that gives more than one row, and at which a row fits. Batch axes always count as rows,
  /// since the body does not see them.
  StagePlan plan() const {
    int cut = needs_.batch_rank - 1;
    for (int axis = needs_.batch_rank; axis < space_.rank; ++axis) {
      if (space_.is_reduced(axis)) continue;
      if (cut >= needs_.batch_rank && rows_at(cut) > 1 && fits(cut, 1, 1)) break;
      cut = axis;
    }
    const int64_t rows = rows_at(cut);
    const int64_t cores = cores_for(cut);
    const int64_t wanted = cut < needs_.batch_rank ? 1
                                                   : solver::smaller(solver::chunks_in(rows, cores),
                                                                     solver::larger(space_.extents[cut], 1));
    // Buffers are doubled if a core has a next tile to copy in while it computes.
    const bool is_one_tile = wanted * cores >= rows && fits(cut, wanted, 1);
    const int64_t copies = !is_one_tile && fits(cut, 1, 2) ? 2 : 1;

    StagePlan plan{fits(cut, 1, 1) ? StagePlan::Outcome::Planned : StagePlan::Outcome::NoRoom, {}};
    TilingData& data = plan.data;
    data.a_total = data.a_chunk_count = rows;
    data.a_split_axis = cut;
    data.a_chunk_length = largest_factor(cut, wanted, copies);
    data.r_chunk_count = 1;
    data.row_pitch = alignment_;
    data.buffer_count = copies;
    data.element_buffer_bytes = plane_bytes(cut, data.a_chunk_length);
    data.output_buffer_bytes = limits_.block_bytes;
    deal_to_cores(data, cores);
    plan.element_bytes = needs_.planes.total(copies) * data.element_buffer_bytes / kWordBytes;
    const auto words = static_cast<double>(data.element_buffer_bytes) / kWordBytes;
    plan.cycles = static_cast<double>(solver::chunks_in(data.big_core_chunks, data.a_chunk_length)) *
                  (kDeviceCopyCycles + words * (static_cast<double>(needs_.planes.copied) / kDeviceBytesPerCycle +
                                                kBodyOperations / kLanes));
    return plan;
  }

 private:
  /// Beyond the first block, a core is used only if it gets this many elements.
  static constexpr int64_t kMinCoreElements = 2048;
  /// For each vector. Nothing is known of a body, so it is taken to be like a softmax.
  static constexpr double kBodyOperations = 16;
  /// More than any local memory holds, and little enough not to overflow.
  static constexpr int64_t kTooManyWords = int64_t{1} << 40;

  int64_t rows_at(int cut) const {
    int64_t rows = 1;
    for (int axis = 0; axis <= cut; ++axis) rows *= space_.is_reduced(axis) ? 1 : space_.extents[axis];
    return rows;
  }

  int64_t cores_for(int cut) const {
    if (!needs_.is_bound) return 1;
    int64_t row_elements = 1;
    int64_t min_rows = 1;
    for (const uint32_t layout : needs_.layouts) {
      row_elements = solver::larger(row_elements, words_of(layout, cut, 1, 1));
      // If the rows are a vector's lanes, part of a vector takes as long as a full one.
      if (cut >= 0 && layout >> cut == 1) min_rows = limits_.vector_bytes / kWordBytes;
    }
    const int64_t rows = rows_at(cut);
    const int64_t busy = rows / solver::larger(min_rows, solver::chunks_in(kMinCoreElements, row_elements));
    const int64_t blocks = solver::larger(solver::smaller(busy, limits_.cores) / limits_.sub_blocks, 1);
    return solver::larger(solver::smaller(solver::smaller(blocks * limits_.sub_blocks, limits_.cores), rows), 1);
  }

  int64_t words_of(uint32_t layout, int cut, int64_t factor, int64_t alignment) const {
    int64_t words = 1;
    for (int axis = 0; axis < space_.rank; ++axis) {
      if ((layout >> axis & 1U) == 0) continue;
      const bool is_whole = axis > cut || space_.is_reduced(axis);
      const int64_t part = axis == cut ? factor : 1;
      int64_t size = solver::larger(is_whole ? space_.extents[axis] : part, 1);
      if (layout >> axis == 1) size = solver::rounded_up(size, alignment);
      words = size > kTooManyWords / words ? kTooManyWords : words * size;
    }
    return words;
  }

  int64_t plane_bytes(int cut, int64_t factor) const {
    int64_t words = 1;
    for (const uint32_t layout : needs_.layouts)
      words = solver::larger(words, words_of(layout, cut, factor, alignment_));
    return solver::rounded_up(words * kWordBytes, limits_.vector_bytes);
  }

  /// A vector is kept free, since a load reads a whole one even at the end of the last buffer.
  bool fits(int cut, int64_t factor, int64_t copies) const {
    return needs_.planes.total(copies) * (plane_bytes(cut, factor) / kWordBytes) <=
           limits_.local_bytes - limits_.vector_bytes;
  }

  int64_t largest_factor(int cut, int64_t high, int64_t copies) const {
    int64_t low = 1;
    while (low < high) {
      const int64_t middle = high - (high - low) / 2;
      const bool has_room = fits(cut, middle, copies);
      (has_room ? low : high) = has_room ? middle : middle - 1;
    }
    return low;
  }

  const StridedSpace& space_;
  const BindingNeeds& needs_;
  const DeviceLimits& limits_;
  int64_t alignment_;
};

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
