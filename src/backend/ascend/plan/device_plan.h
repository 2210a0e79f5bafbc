// Plans one stage for a device. Freestanding: Tilefold and the host code that it emits both call this.

#pragma once

#include "backend/ascend/plan/device_model.h"
#include "backend/ascend/plan/pattern.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

/// The device's templates are written for patterns up to ARARARARA.
constexpr int kMaxPatternAxes = 9;

/// The bytes that one value takes in all of a stage's planes of one level.
struct PlaneBytes {
  constexpr int64_t total(int64_t copies) const { return copies * copied + computed; }

  int64_t copied = 0;  ///< In those that are copied to or from main memory. Double buffering takes twice as many.
  int64_t computed = 0;
  int64_t narrowest = 4;  ///< The smallest item size among the copied arrays, whose rows must be aligned.
};

/// What a stage needs, whatever its shape.
struct StageNeeds {
  /// Resident: several reductions over the same axes, and the steps between them, on tiles that hold all of R.
  /// A Custom stage is planned from BindingNeeds instead.
  enum class Kind : uint8_t { Map, Fold, Scan, Resident, Custom };

  Kind kind = Kind::Map;
  bool is_sequential = false;  ///< A scan that takes one element at a time.
  int element_operands = 0;    ///< How many vary along the R axes. The rest, after them, have a value per output.
  PlaneBytes elements;
  PlaneBytes shared;
  PlaneBytes outputs;
  int64_t state_bytes = 0;  ///< Of the states that tiles and cores merge. 0 if there are none.
  int64_t item_bytes = 4;   ///< Of the first operand.
  int64_t streams = 1;      ///< The arrays that are copied for each tile.
  int64_t operations = 1;   ///< For each element.
  bool can_transpose = true;
};

struct StagePlan {
  enum class Outcome : uint8_t { Planned, TooManyAxes, NoRoom };

  constexpr bool is_planned() const { return outcome == Outcome::Planned; }

  Outcome outcome = Outcome::Planned;
  TilingData data;
  int64_t element_bytes = 0;        ///< The total size of the planes of elements, and of the shared ones.
  int64_t output_bytes = 0;         ///< The total size of the planes of outputs.
  int64_t shared_buffer_bytes = 0;  ///< Of one plane of words that all outputs share.
  int64_t workspace_bytes = 0;
  int64_t block_length = 0;  ///< Of a scan.
  bool is_empty = false;
  bool transposes = false;
  bool is_fed = false;     ///< By the product before it, whose cycles are then part of its own.
  bool has_rival = false;  ///< Another version of the program may well be faster, however busy the cores are.
  int candidates = 1;      ///< Counted only if the request asks for a candidate.
  double cycles = 0;       ///< Of the first candidate.
};

/// What a caller may ask of a plan.
struct PlanWishes {
  static constexpr int kMaxCandidates = 8;

  int64_t block_length = 0;       ///< If not 0, it is forced on a scan.
  int candidate = solver::kNone;  ///< A place in the solver's ranking of tiles, to time it against the others.
  bool deals_only_a = false;      ///< One core must take all the R chunks of an A chunk.
};

constexpr Pattern pattern_for(const StridedSpace& space, const StageNeeds& needs) {
  const bool is_map = needs.kind == StageNeeds::Kind::Map;
  Pattern pattern = pattern_of(space, needs.element_operands, needs.is_sequential);
  const bool has_result_per_element = is_map || needs.kind == StageNeeds::Kind::Scan;
  pattern.has_no_outputs = pattern.has_no_outputs || (has_result_per_element && pattern.has_no_elements);
  if (pattern.has_no_elements || !needs.can_transpose) return pattern;
  const bool has_no_rows = is_map && needs.shared.copied + needs.outputs.copied == 0;
  if (!needs.is_sequential) fill_the_lanes(pattern, kLanes, has_no_rows);
  if (has_no_rows) cut_both_ways(pattern);
  return pattern;
}

class StagePlanner {
 public:
  /// The first three arguments must outlive the planner.
  StagePlanner(const Pattern& pattern, const StageNeeds& needs, const DeviceLimits& limits, PlanWishes wishes = {})
      : pattern_(pattern), needs_(needs), limits_(limits), wishes_(wishes), last_(pattern.rank - 1) {
    for (int axis = 0; axis < pattern.rank && axis < kMaxPatternAxes; ++axis)
      extents_[axis] = pattern.axes[axis].extent;
  }

  StagePlan plan() const {
    if (pattern_.rank > kMaxPatternAxes) return {StagePlan::Outcome::TooManyAxes, {}};
    if (pattern_.has_no_elements) return plan_empty();
    const bool is_scan = is(StageNeeds::Kind::Scan);
    const StagePlan alone = plan_buffers(!is_scan);
    const bool may_split = is_scan && needs_.state_bytes > 0 && wishes_.block_length == 0 && !wishes_.deals_only_a &&
                           alone.is_planned() && 2 * alone.data.used_cores <= limits_.cores &&
                           alone.cycles > 2 * kDeviceBarrierCycles;
    if (!may_split) return alone;
    const StagePlan split = plan_buffers(true);
    // The estimates are rough, and a second read of the input is certain.
    return split.is_planned() && split.data.r_group_count > 0 && 2 * split.cycles < alone.cycles ? split : alone;
  }

 private:
  /// Buffers are doubled if that fits, and if a core has a next tile to copy in while it computes.
  StagePlan plan_buffers(bool merges_states) const {
    const StagePlan doubled = plan_tiles(model_needs(2, merges_states));
    return doubled.is_planned() ? doubled : plan_tiles(model_needs(1, merges_states));
  }

  /// The cost model's input. `copies` is 2 for double buffering, and otherwise 1.
  DeviceNeeds model_needs(int64_t copies, bool merges_states) const {
    DeviceNeeds needs;
    needs.item_bytes = needs_.item_bytes;
    needs.narrowest_bytes = needs_.elements.narrowest;
    if (last_ % 2 == kKept) needs.narrowest_bytes = solver::smaller(needs.narrowest_bytes, needs_.outputs.narrowest);
    needs.narrowest_output_bytes = needs_.outputs.narrowest;
    needs.takes_all_of_r = is(StageNeeds::Kind::Resident);
    needs.copies = copies;
    const int crosswise = crosswise_axis(pattern_, needs_.element_operands);
    needs.transposes = needs_.can_transpose && crosswise != solver::kNone;
    const int64_t transpose_planes = limits_.has_registers ? 1 : 2;
    needs.element_bytes = needs_.elements.total(copies) + (needs.transposes ? transpose_planes * kWordBytes : 0);
    needs.shared_bytes = needs_.shared.total(needs.takes_all_of_r ? 1 : copies);
    needs.output_bytes = needs_.outputs.total(copies);
    needs.state_bytes = merges_states ? needs_.state_bytes : 0;
    needs.streams = needs_.streams;
    needs.operations = needs_.operations + (needs.transposes ? kTransposeOperations * needs_.streams : 0);
    needs.has_crosswise = crosswise == last_ - 1;
    needs.has_lengthwise = !needs.has_crosswise || lies_along(last_, last_ - 1);
    needs.may_group = !wishes_.deals_only_a;
    needs.deals_r_chunks = is(StageNeeds::Kind::Map) && !wishes_.deals_only_a;
    needs.reads_groups_twice = is(StageNeeds::Kind::Scan);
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
    const int64_t planes = solver::chunks_in(needs_.outputs.total(1) + needs_.state_bytes, kWordBytes);
    plan.data = tile_outputs(TileSpace(extents_, pattern_.rank), planes, kWordBytes, limits_.cores, usable_bytes(),
                             limits_.block_bytes / needs_.outputs.narrowest * kWordBytes);
    plan.data.row_pitch = last_ % 2 == kKept ? plan.data.a_chunk_length : 1;
    plan.data.buffer_count = 1;
    plan.output_bytes = planes * plan.data.output_buffer_bytes;
    if (plan.output_bytes > usable_bytes()) plan.outcome = StagePlan::Outcome::NoRoom;
    return plan;
  }

  StagePlan plan_tiles(const DeviceNeeds& needs) const {
    DeviceLimits limits = limits_;
    // The platform's budget for the cache tree assumes a state of one word, so scale it.
    limits.tree_bytes = solver::smaller(limits_.tree_bytes * (needs.state_bytes / kWordBytes),
                                        solver::larger(limits_.tree_bytes, limits_.local_bytes / 4));
    limits.local_bytes = usable_bytes();
    if (!is(StageNeeds::Kind::Scan)) return solved(DeviceModel(extents_, pattern_.rank, limits, needs), needs);

    const auto in_blocks_of = [&](int64_t length) {
      StagePlan plan = solved(DeviceModel(extents_, pattern_.rank, limits, needs, run_axis(), length), needs);
      plan.block_length = plan.data.r_split_axis == run_axis() ? plan.data.r_chunk_length : extents_[run_axis()];
      return plan;
    };
    const int64_t length = extents_[run_axis()];
    const int64_t forced = wishes_.block_length;
    if (forced >= length) return in_blocks_of(length);
    const int64_t granule = run_axis() == last_ ? solver::chunks_in(limits.block_bytes, needs.narrowest_bytes) : 1;
    if (forced > 0) return in_blocks_of(solver::smaller(solver::larger(forced / granule, 1) * granule, length));
    if (run_axis() != last_ || needs.state_bytes > 0) return in_blocks_of(0);
    const StagePlan whole = in_blocks_of(length);
    return whole.is_planned() ? whole : in_blocks_of(0);
  }

  StagePlan solved(const DeviceModel& model, const DeviceNeeds& needs) const {
    const solver::Solver<DeviceModel> solver(model);
    const bool has_room = model.fits(solver.smallest());
    solver::Candidate best = has_room ? solver.balanced() : solver::Candidate{solver.smallest(), 0};
    const int candidates = has_room && wishes_.candidate >= 0 ? pick_candidate(solver, best.point) : 1;
    StagePlan plan{has_room ? StagePlan::Outcome::Planned : StagePlan::Outcome::NoRoom, model.describe(best.point)};
    const TilingData& data = plan.data;
    plan.data.buffer_count = data.a_chunk_count * data.r_chunk_count > data.used_cores ? needs.copies : 1;
    plan.shared_buffer_bytes = model.shared_bytes(best.point);
    plan.element_bytes =
        (needs.element_bytes * data.element_buffer_bytes + needs.shared_bytes * plan.shared_buffer_bytes) / kWordBytes;
    plan.output_bytes = needs.output_bytes * data.output_buffer_bytes / kWordBytes;
    plan.transposes = needs.transposes;
    plan.workspace_bytes = plan.data.r_group_count * plan.data.a_total * needs.state_bytes;
    plan.candidates = candidates;
    plan.cycles = best.cost;
    return plan;
  }

  /// Gives the number that there are to choose from.
  int pick_candidate(const solver::Solver<DeviceModel>& solver, solver::Point& tile) const {
    solver::Candidate ranking[PlanWishes::kMaxCandidates];
    const int count = solver.enumerate(ranking, PlanWishes::kMaxCandidates);
    tile = ranking[solver::smaller(wishes_.candidate, count - 1)].point;
    return count;
  }

  const Pattern& pattern_;
  const StageNeeds& needs_;
  const DeviceLimits& limits_;
  PlanWishes wishes_;
  int last_;
  int64_t extents_[kMaxPatternAxes] = {};
};

/// Adds up the stages of one *version* of a program: one way to run it. Versions are planned from the most promising to
/// the plain one, which streams on the vector cores and takes every shape. The cheapest runs.
class VersionCost {
 public:
  constexpr void add(const StagePlan& stage, const DeviceLimits& limits) {
    if (!stage.is_fed) {
      before_ += last_ + (has_stages_ ? kDeviceBarrierCycles : 0);
      is_doubtful_ = is_doubtful_ || leaves_cores_idle_;
    }
    last_ = stage.cycles;
    leaves_cores_idle_ = 2 * stage.data.used_cores < limits.cores && stage.cycles > 2 * kDeviceBarrierCycles;
    is_doubtful_ = is_doubtful_ || stage.has_rival;
    is_possible_ = is_possible_ && stage.is_planned() && !stage.is_empty;
    has_stages_ = true;
  }

  constexpr double cycles() const { return before_ + last_; }
  /// Only the plain version deals with empty arrays.
  constexpr bool is_possible() const { return is_possible_; }
  /// Whether the later versions need no plans: each stage keeps most cores busy, or ends sooner than a barrier would.
  constexpr bool settles_the_choice() const { return is_possible_ && !is_doubtful_ && !leaves_cores_idle_; }

 private:
  double before_ = 0;
  double last_ = 0;
  bool has_stages_ = false;
  bool is_possible_ = true;
  bool is_doubtful_ = false;
  bool leaves_cores_idle_ = false;
};

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
