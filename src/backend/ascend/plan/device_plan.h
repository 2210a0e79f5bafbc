// Plans one stage for a device. Freestanding: Tilefold and the host code that it emits both call this.

#pragma once

#include "backend/ascend/plan/device_model.h"
#include "backend/ascend/plan/pattern.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

/// The device's templates are written for patterns up to ARARARARA.
constexpr int kMaxPatternAxes = 9;
constexpr int64_t kWordBytes = 4;

/// A plane is one buffer of a tile's elements, or of its outputs, at one word each.
struct PlaneCounts {
  int64_t copied = 0;  ///< Those that are copied to or from main memory. Double buffering takes twice as many.
  int64_t computed = 0;
  int64_t narrowest_bytes = 4;  ///< The smallest item size among the copied arrays, whose rows must be aligned.
};

/// What a stage needs, whatever its shape.
struct StageNeeds {
  /// Resident: several reductions over the same axes, and the steps between them, on tiles that hold all of R.
  /// A Custom stage is planned from BindingNeeds instead.
  enum class Kind : uint8_t { Map, Fold, Scan, Resident, Custom };

  Kind kind = Kind::Map;
  bool is_sequential = false;  ///< A fold that is not commutative, or a scan that takes one element at a time.
  int element_operands = 0;    ///< How many have a value per element. The rest, after them, have one per output.
  PlaneCounts elements;
  PlaneCounts outputs;
  int64_t state_planes = 0;  ///< Of a state, or of a carry.
  int64_t item_bytes = 4;    ///< Of the first operand.
  int64_t streams = 1;       ///< The arrays that are copied for each tile.
  int64_t operations = 1;    ///< For each element.
};

struct StagePlan {
  enum class Outcome : uint8_t { Planned, TooManyAxes, NoRoom };

  Outcome outcome = Outcome::Planned;
  TilingData data;
  int64_t element_bytes = 0;  ///< The total size of the planes of elements.
  int64_t output_bytes = 0;   ///< The total size of the planes of outputs.
  int64_t workspace_bytes = 0;
  int64_t block_length = 0;  ///< Of a scan.
  bool is_empty = false;
  bool is_reordered = false;
  double cycles = 0;
};

constexpr Pattern pattern_for(const StridedSpace& space, const StageNeeds& needs) {
  const bool is_scan = needs.kind == StageNeeds::Kind::Scan;
  Pattern pattern = pattern_of(space, needs.element_operands, is_scan && needs.is_sequential);
  pattern.has_no_outputs = pattern.has_no_outputs || (is_scan && pattern.has_no_elements);
  return pattern;
}

class StagePlanner {
 public:
  /// The first three arguments must outlive the planner. A `block_length` other than 0 is forced on a scan.
  StagePlanner(const Pattern& pattern, const StageNeeds& needs, const DeviceLimits& limits, int64_t block_length = 0)
      : pattern_(pattern), needs_(needs), limits_(limits), block_length_(block_length), last_(pattern.rank - 1) {
    for (int axis = 0; axis < pattern.rank && axis < kMaxPatternAxes; ++axis)
      extents_[axis] = pattern.axes[axis].extent;
  }

  /// Buffers are doubled if that fits, and if a core has a next tile to copy in while it computes.
  StagePlan plan() const {
    if (pattern_.rank > kMaxPatternAxes) return {StagePlan::Outcome::TooManyAxes, {}};
    if (pattern_.has_no_elements) return plan_empty();
    const StagePlan doubled = plan_tiles(2);
    const TilingData& data = doubled.data;
    const bool overlaps = data.a_chunk_count * data.r_chunk_count > data.used_cores;
    return doubled.outcome == StagePlan::Outcome::Planned && overlaps ? doubled : plan_tiles(1);
  }

 private:
  /// The cost model's input. `copies` is 2 for double buffering, and otherwise 1.
  DeviceNeeds model_needs(int64_t copies) const {
    const bool is_fold = is(StageNeeds::Kind::Fold);
    DeviceNeeds needs;
    needs.item_bytes = needs_.item_bytes;
    needs.narrowest_bytes = needs_.elements.narrowest_bytes;
    if (last_ % 2 == kKept)
      needs.narrowest_bytes = solver::smaller(needs.narrowest_bytes, needs_.outputs.narrowest_bytes);
    needs.width_bytes = kWordBytes;
    needs.pre_buffers = copies * needs_.elements.copied + needs_.elements.computed;
    needs.post_buffers = copies * needs_.outputs.copied + needs_.outputs.computed + (is_fold ? 0 : needs_.state_planes);
    needs.state_bytes = is_fold ? needs_.state_planes * kWordBytes : 0;
    needs.streams = needs_.streams;
    needs.operations = needs_.operations;
    needs.is_crosswise = extents_[last_ - 1] > 1 && lies_along(last_, last_ - 1) && lies_along(last_ - 1, last_);
    needs.pairs_chunks = !needs_.is_sequential;
    needs.takes_all_of_r = is(StageNeeds::Kind::Resident);
    needs.takes_one_a_axis = last_ % 2 == kReduced && !outputs_are_flat();
    return needs;
  }

  /// A vector is kept free, since a load reads a whole one even at the end of the last buffer.
  int64_t usable_bytes() const { return limits_.local_bytes - limits_.vector_bytes; }

  /// The axis that a scan runs along: the innermost R axis that is not padding.
  int run_axis() const {
    int axis = last_ - (last_ + 1) % 2;
    while (axis > 1 && extents_[axis] == 1) axis -= 2;
    return axis;
  }

  bool is(StageNeeds::Kind kind) const { return needs_.kind == kind; }

  bool lies_along(int dense, int other) const {
    for (int operand = 0; operand < pattern_.space.operand_count; ++operand) {
      if (pattern_.stride(operand, dense) == 1 && pattern_.stride(operand, other) != 0) return true;
    }
    return false;
  }

  /// Whether every per-output array is contiguous over the A axes. If R is last, a tile's outputs are one unpadded row,
  /// so only then can a tile span several A axes.
  bool outputs_are_flat() const {
    for (int operand = needs_.element_operands; operand < pattern_.space.operand_count; ++operand) {
      for (int inner = last_ - 1, outer = inner - 2; outer >= 0; outer -= 2) {
        if (extents_[outer] == 1) continue;
        if (extents_[inner] > 1 && !continues(pattern_, operand, outer, inner)) return false;
        inner = outer;
      }
    }
    return true;
  }

  StagePlan plan_empty() const {
    StagePlan plan;
    plan.is_empty = true;
    if (pattern_.has_no_outputs) return plan;
    const int64_t planes = needs_.outputs.copied + needs_.outputs.computed + needs_.state_planes;
    plan.data = tile_outputs(TileSpace(extents_, pattern_.rank), planes, kWordBytes, limits_.cores, usable_bytes(),
                             limits_.block_bytes);
    plan.data.row_pitch = last_ % 2 == kKept ? plan.data.a_chunk_length : 1;
    plan.data.buffer_count = 1;
    plan.output_bytes = planes * plan.data.output_buffer_bytes;
    if (plan.output_bytes > usable_bytes()) plan.outcome = StagePlan::Outcome::NoRoom;
    return plan;
  }

  StagePlan plan_tiles(int64_t copies) const {
    const DeviceNeeds needs = model_needs(copies);
    DeviceLimits limits = limits_;
    // The platform's budget for the cache tree assumes a state of one word, so scale it.
    limits.tree_bytes = solver::smaller(limits_.tree_bytes * (needs.state_bytes / kWordBytes),
                                        solver::larger(limits_.tree_bytes, limits_.local_bytes / 4));
    limits.local_bytes = usable_bytes();
    if (!is(StageNeeds::Kind::Scan)) return solved(DeviceModel(extents_, pattern_.rank, limits, needs), needs, copies);

    const auto in_blocks_of = [&](int64_t length) {
      StagePlan plan = solved(DeviceModel(extents_, pattern_.rank, limits, needs, run_axis(), length), needs, copies);
      plan.block_length = plan.data.r_split_axis == run_axis() ? plan.data.r_chunk_length : extents_[run_axis()];
      return plan;
    };
    const int64_t length = extents_[run_axis()];
    if (block_length_ >= length) return in_blocks_of(length);
    const int64_t granule = run_axis() == last_ ? solver::chunks_in(limits.block_bytes, needs.narrowest_bytes) : 1;
    if (block_length_ > 0)
      return in_blocks_of(solver::smaller(solver::larger(block_length_ / granule, 1) * granule, length));
    if (run_axis() != last_) return in_blocks_of(0);
    const StagePlan whole = in_blocks_of(length);
    return whole.outcome == StagePlan::Outcome::Planned ? whole : in_blocks_of(0);
  }

  static StagePlan solved(const DeviceModel& model, const DeviceNeeds& needs, int64_t copies) {
    const solver::Solver<DeviceModel> solver(model);
    const bool has_room = model.fits(solver.smallest());
    const solver::Candidate best = has_room ? solver.balanced() : solver::Candidate{solver.smallest(), 0};
    StagePlan plan{has_room ? StagePlan::Outcome::Planned : StagePlan::Outcome::NoRoom, model.describe(best.point)};
    plan.data.buffer_count = copies;
    plan.element_bytes = needs.pre_buffers * plan.data.element_buffer_bytes;
    plan.output_bytes = needs.post_buffers * plan.data.output_buffer_bytes;
    plan.workspace_bytes = plan.data.r_group_count * plan.data.a_total * needs.state_bytes;
    plan.is_reordered = solver.ordering().is_preferred;
    plan.cycles = best.cost;
    return plan;
  }

  const Pattern& pattern_;
  const StageNeeds& needs_;
  const DeviceLimits& limits_;
  int64_t block_length_;
  int last_;
  int64_t extents_[kMaxPatternAxes] = {};
};

/// Whether the resident version beats streaming. `streaming_cycles` is the sum over the stages, without the barriers
/// between them.
constexpr bool prefers_resident(const StagePlan& resident, double streaming_cycles, int stages) {
  return !resident.is_empty && resident.outcome == StagePlan::Outcome::Planned &&
         resident.cycles <= streaming_cycles + (stages - 1) * kDeviceBarrierCycles;
}

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
