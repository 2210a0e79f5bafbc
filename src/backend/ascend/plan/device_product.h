// Plans a matrix product for the Cubes. Freestanding, like the rest of the planner.

#pragma once

#include "backend/ascend/plan/device_plan.h"
#include "backend/ascend/plan/product_tiling.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

/// A block of a mixed kernel has one Cube and this many vector cores.
constexpr int64_t kSubBlocks = 2;

/// The limits for a mixed kernel, which has whole blocks only. It has no cores if the platform has no Cubes.
constexpr DeviceLimits in_whole_blocks(DeviceLimits limits) {
  limits.cores = limits.sub_blocks == kSubBlocks ? limits.cores / kSubBlocks * kSubBlocks : 0;
  return limits;
}

constexpr int64_t max_tile_columns(const DeviceLimits& limits) {
  return limits.has_registers ? kMaxTileColumns : kMaxMemBaseTileColumns;
}

struct ProductNeeds {
  int64_t factor_bytes = 2;
  int64_t result_bytes = 2;
};

struct ProductPlan {
  /// For one Cube to compute this many tiles of this size. Its three pipes work at the same time.
  constexpr double cycles_for(int64_t tiles, int64_t rows, int64_t columns) const {
    const int64_t row_bytes = tiling.depth * needs.factor_bytes;
    const int64_t steps = solver::chunks_in(tiling.depth, needs.factor_bytes == 2 ? kFractalRows : 1);
    const double per_row = static_cast<double>(row_bytes) / kDeviceBytesPerCycle +
                           static_cast<double>(solver::chunks_in(row_bytes, kStagedBytes)) * kDeviceBurstCycles;
    const bool keeps_right = columns >= tiling.columns && row_bytes <= kStagedBytes && tiling.batches == 1;
    const auto multiplying =
        static_cast<double>(solver::chunks_in(rows, kFractalRows) * solver::chunks_in(columns, kFractalRows) * steps);
    const double loading = static_cast<double>(rows + (keeps_right ? 0 : columns)) * per_row;
    const double storing =
        static_cast<double>(rows) *
        (static_cast<double>(columns * needs.result_bytes) / kDeviceBytesPerCycle + kDeviceBurstCycles);
    const double copying = loading > storing ? loading : storing;
    return 2 * kDeviceCopyCycles + (keeps_right ? static_cast<double>(columns) * per_row : 0) +
           static_cast<double>(tiles) * (multiplying > copying ? multiplying : copying);
  }

  StagePlan stage = {StagePlan::Outcome::NoRoom, {}};  ///< Its cores count as the vector cores of its blocks.
  ProductTiling tiling = {};
  ProductNeeds needs;
};

/// Finds the rows, the columns, the summed axis and the batches in a sum of products, and deals tiles to the Cubes.
class ProductPlanner {
 public:
  /// The space's operands are the two factors and the result. It must outlive the planner.
  ProductPlanner(const StridedSpace& space, ProductNeeds needs, const DeviceLimits& limits)
      : space_(space), limits_(limits), cubes_(limits.cores / kSubBlocks) {
    plan_.needs = needs;
  }

  /// The plan has no room if the Cube cannot take these strides or sizes.
  ProductPlan plan() {
    if (!find_axes() || !can_load(0) || !can_load(1)) return plan_;
    for (int64_t rows = kMaxTileRows; rows >= kFractalRows; rows /= 2) {
      for (int64_t columns = max_tile_columns(limits_); columns >= kFractalRows; columns /= 2)
        try_tile(solver::smaller(rows, tiling().rows), solver::smaller(columns, tiling().columns));
    }
    plan_.stage.has_rival = tiling().rows < kFractalRows || tiling().columns < kFractalRows;
    return plan_;
  }

 private:
  static constexpr int kResult = 2;
  /// A copy to L1 takes rows no further apart. It also bounds the rounding error, since the Cube adds in one chain.
  static constexpr int64_t kMaxDepth = 65535;

  struct Axis {
    int64_t extent = 1;
    int64_t strides[3] = {};
  };
  struct Axes {
    int count = 0;
    Axis all[kMaxSpaceAxes];
  };

  ProductTiling& tiling() { return plan_.tiling; }

  /// The summed or the kept axes, from the innermost in operand `key`, and merged where every operand allows.
  Axes merged_axes(bool is_reduced, int key) const {
    Axes sorted;
    for (int axis = 0; axis < space_.rank; ++axis) {
      if (space_.is_reduced(axis) != is_reduced || space_.extents[axis] == 1) continue;
      const auto* const strides = space_.strides;
      int place = sorted.count++;
      for (; place > 0 && sorted.all[place - 1].strides[key] > strides[key][axis]; --place)
        sorted.all[place] = sorted.all[place - 1];
      sorted.all[place] = {space_.extents[axis], {strides[0][axis], strides[1][axis], strides[kResult][axis]}};
    }
    Axes merged;
    for (int i = 0; i < sorted.count; ++i) {
      Axis& inner = merged.all[solver::larger(merged.count - 1, 0)];
      bool continues = i > 0;
      for (int operand = 0; operand <= kResult; ++operand)
        continues = continues && sorted.all[i].strides[operand] == inner.strides[operand] * inner.extent;
      if (continues) inner.extent *= sorted.all[i].extent;
      if (!continues) merged.all[merged.count++] = sorted.all[i];
    }
    return merged;
  }

  bool find_axes() {
    for (int axis = 0; axis < space_.rank; ++axis) {
      if (space_.extents[axis] == 0) return false;
    }
    const Axes summed = merged_axes(true, 0);
    const Axes kept = merged_axes(false, kResult);
    const Axis& columns = kept.all[0];
    if (summed.count > 1 || columns.strides[kResult] != 1 || (columns.strides[0] != 0 && columns.strides[1] != 0))
      return false;
    const int left = columns.strides[0] == 0 ? 0 : 1;
    Axis rows = {1, {1, 1, columns.extent}};
    int batch_rank = 0;
    tiling().batches = 1;
    for (int64_t& extent : tiling().batch_shape) extent = 1;
    for (int i = 1; i < kept.count; ++i) {
      const Axis& axis = kept.all[i];
      if (rows.extent == 1 && axis.strides[1 - left] == 0) {
        rows = axis;
        continue;
      }
      if (batch_rank == kMaxBatchAxes) return false;
      for (int operand = 0; operand <= kResult; ++operand)
        tiling().arrays[operand].batch_strides[batch_rank] = axis.strides[operand];
      tiling().batches *= tiling().batch_shape[batch_rank++] = axis.extent;
    }
    tiling().left = left;
    tiling().rows = rows.extent;
    tiling().columns = columns.extent;
    tiling().depth = summed.all[0].extent;
    for (int operand = 0; operand <= kResult; ++operand) {
      MatrixLayout& array = tiling().arrays[operand];
      array.row_stride = (operand == 1 - left ? columns : rows).strides[operand];
      array.step = operand == kResult || summed.count == 0 ? 1 : summed.all[0].strides[operand];
    }
    return tiling().depth <= kMaxDepth && rows.strides[kResult] <= UINT32_MAX;
  }

  /// A factor must be contiguous along one of its two axes.
  bool can_load(int operand) const {
    const MatrixLayout& factor = plan_.tiling.arrays[operand];
    if (factor.step == 1) return factor.row_stride >= 1 && factor.row_stride <= kMaxDepth;
    return factor.step > 1 && factor.row_stride == 1 && (limits_.has_registers || factor.step <= kMaxDepth);
  }

  void try_tile(int64_t rows, int64_t columns) {
    const int64_t tiles =
        tiling().batches * solver::chunks_in(tiling().rows, rows) * solver::chunks_in(tiling().columns, columns);
    const double cycles = plan_.cycles_for(solver::chunks_in(tiles, cubes_), rows, columns);
    if (plan_.stage.is_planned() && cycles >= plan_.stage.cycles) return;
    tiling().tile_rows = rows;
    tiling().tile_columns = columns;
    tiling().blocks = static_cast<int32_t>(solver::smaller(tiles, cubes_));
    plan_.stage.outcome = StagePlan::Outcome::Planned;
    plan_.stage.cycles = cycles;
    plan_.stage.data.used_cores = kSubBlocks * tiling().blocks;
  }

  const StridedSpace& space_;
  DeviceLimits limits_;
  int64_t cubes_;
  ProductPlan plan_;
};

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
