#include "backend/cuda/plan/schedule.h"

#include <cmath>

#include "backend/cuda/plan/slotted.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// The loaded bytes that a thread may hold at once. This many keep the memory busy at a quarter of full occupancy.
constexpr int64_t kMaxLoadedBytes = 128;
/// The maximum instructions in a thread's unrolled loop. It bounds compile time and the use of registers.
constexpr int64_t kMaxUnrolled = 2048;
/// Longer chains of merges would lose digits. A fold merges its leaves in two levels, and a scan its blocks in one.
constexpr int64_t kMaxFoldLeaves = 1024;
constexpr int64_t kMaxScanBlocks = 16;
/// The instructions that compute the address of one operand's vector, and those that locate a row.
constexpr double kAddressInstructions = 6;
constexpr double kRowInstructions = 30;

/// The solver's model of a stage. Its variables are the size of a team, and each thread's *share* of one group: a
/// number of leaves for a fold, or of blocks for a scan.
class GpuStageModel {
 public:
  GpuStageModel(const GpuStage& stage, const Platform& platform, std::optional<int64_t> block_length, bool is_tile)
      : gpu_(stage),
        stage_(*stage.stage),
        platform_(platform),
        is_tile_(is_tile),
        state_bytes_(struct_bytes(stage.state_dtypes())),
        costs_(stage_) {
    count_bytes();
    max_steps_ = max_steps();
    const bool is_sequential = stage_.is_map() || (stage_.has_scan() && scanner().is_sequential);
    int64_t max_team = is_sequential ? 1 : std::min(ceil_power_of_two(gpu_.reduced_points()), kGpuThreads);
    if (stage_.has_scan() && block_length) {
      const int64_t vectors = floor_power_of_two(std::max<int64_t>(*block_length / (gpu_.lanes / gpu_.tracks()), 1));
      max_steps_ = std::min(max_steps_, vectors);
      max_team = std::min(max_team, vectors / max_steps_);
    }
    while (max_team > 1 && scratch_bytes(max_team) > platform.local_bytes / 4) max_team /= 2;
    const int64_t whole = std::max<int64_t>(ceil_div(gpu_.reduced_points(), max_steps_), 1);
    const bool may_group = !is_tile && !is_sequential && kGpuThreads * state_bytes_ <= platform.local_bytes;
    variables_.count = 2;
    variables_.slots[Team] = {.extent = max_team, .max = max_team, .doubles = true, .is_local = false};
    variables_.slots[Share] = {
        .extent = whole, .min = may_group ? 1 : whole, .max = whole, .doubles = true, .is_local = false};
  }

  const solver::Variables& variables() const { return variables_; }
  static bool fits(const solver::Point& /*point*/) { return true; }

  double cost(const solver::Point& point) const {
    const GpuSchedule schedule = describe(point);
    const int64_t leaves = ceil_div(schedule.group_steps, schedule.team * schedule.steps);
    return schedule.nanoseconds * (stage_.has_folds() && leaves > kMaxFoldLeaves ? std::log2(leaves) : 1);
  }

  GpuSchedule describe(const solver::Point& point) const {
    GpuSchedule schedule = stage_.is_map() ? map_schedule() : row_schedule(point[Team], point[Share]);
    if (is_tile_) {
      schedule.work = schedule.work.times(std::exchange(schedule.blocks, 1));
      schedule.work += {kBarrierNanoseconds + kRowInstructions * kDependentNanoseconds, kRowInstructions};
    }
    // A tile is costed as one block of a full wave.
    const int64_t blocks = is_tile_ ? platform_.cores * blocks_per_core({}, platform_) : schedule.blocks;
    schedule.nanoseconds = launch_nanoseconds(schedule.work, blocks, {schedule.scratch_bytes}, platform_);
    if (schedule.is_chained) schedule.nanoseconds += launch_nanoseconds({}, 1, {}, platform_);  // It clears the chain.
    if (schedule.is_group() && !schedule.is_chained && !stage_.is_map()) add_merge(schedule);
    return schedule;
  }

  /// Gives a fold whose rows have any length the groups that very long ones need.
  void allow_for_groups(GpuSchedule& schedule) const {
    schedule.group_steps = schedule.team * schedule.steps * kMaxFoldLeaves / 4;
    schedule.groups = 4 * kGpuWarp;
    add_merge(schedule);
  }

 private:
  enum Slot : uint8_t { Team, Share };

  const Scanner& scanner() const { return stage_.scan().scanner; }

  void count_bytes() {
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      const Operand& operand = gpu_.operands[i];
      if (operand.is_index()) continue;
      auto distinct = static_cast<double>(bytes_of(operand.dtype));
      for (const std::vector<Axis>* axes : {&gpu_.kept, &gpu_.reduced}) {
        for (const Axis& axis : *axes) distinct *= axis.stride_bytes[i] != 0 ? static_cast<double>(axis.extent) : 1;
      }
      // What all tiles read stays in the cache.
      const auto moves = [&](const Axis& axis) { return axis.extent == 1 || axis.stride_bytes[i] != 0; };
      const bool is_global = !operand.is_local && std::ranges::all_of(gpu_.tiles, moves);
      if (is_global) global_bytes_ += distinct * sector_waste(i);
      if (!gpu_.is_per_element(i)) continue;
      ++vector_operands_;
      if (operand.is_output) continue;
      waits_for_memory_ = waits_for_memory_ || is_global;
      const bool has_lanes = gpu_.vector_axis().stride_bytes[i] != 0;
      loaded_bytes_ += std::max<int64_t>(bytes_of(operand.dtype) * (has_lanes ? gpu_.lanes : 1), 4);
    }
  }

  /// The factor by which an operand's traffic grows if no two of its elements in a tile are neighbours.
  double sector_waste(int64_t operand) const {
    const int64_t bytes = bytes_of(gpu_.operands[operand].dtype);
    const auto is_near = [&](const Axis& axis) {
      return axis.extent > 1 && axis.stride_bytes[operand] != 0 && std::abs(axis.stride_bytes[operand]) < kGpuLineBytes;
    };
    const bool moves = gpu_.vector_axis().stride_bytes[operand] != 0;
    return is_tile_ && moves && std::ranges::none_of(concat(gpu_.kept, gpu_.reduced), is_near)
               ? waste_of_stretches(bytes)
               : 1;
  }

  int64_t max_steps() const {
    const int64_t held_bytes = std::max<int64_t>(stage_.has_scan() ? 2 * state_bytes_ : 0, 4) * gpu_.lanes;
    const int64_t steps =
        std::min(kMaxLoadedBytes / std::max(loaded_bytes_, held_bytes), kMaxUnrolled / (costs_.element * gpu_.lanes));
    // A stage that stores must also hold each vector's address. A map needs few loads in flight, since other blocks
    // keep the memory busy, unless it is part of a tiled kernel.
    const bool needs_few = stage_.is_map() && gpu_.lanes > 2 && !(is_tile_ && waits_for_memory_);
    const int64_t max_when_storing = needs_few ? 4 : 8;
    return floor_power_of_two(std::clamp<int64_t>(steps, 1, stage_.has_folds() ? 16 : max_when_storing));
  }

  int64_t steps_for(int64_t points, int64_t threads) const {
    return std::min(ceil_power_of_two(ceil_div(points, threads)), max_steps_);
  }

  int64_t crew_size(int64_t team) const { return tilefold::crew_size(gpu_, team, kGpuThreads); }

  int64_t scratch_bytes(int64_t team) const {
    return crew_size(team) == team ? 0 : kGpuThreads / crew_size(team) * state_bytes_;
  }

  int64_t lane_pitch() const { return std::max<int64_t>(std::abs(gpu_.vector_axis().stride_bytes[0]), 1); }

  /// The factor by which traffic grows when `neighbours` adjacent threads go down columns.
  double waste(int64_t neighbours) const {
    const Axis& along = gpu_.vector_axis();
    const bool is_cut = gpu_.cut_axis >= 0 && &along == &gpu_.kept[gpu_.cut_axis];
    if (gpu_.runs_along_rows || (neighbours * gpu_.lanes >= along.extent && !is_cut && (!is_tile_ || stage_.is_map())))
      return 1;
    return waste_of_stretches(std::min(neighbours * gpu_.lanes, along.extent) * lane_pitch());
  }

  /// The cache and shared memory serve a line at a time, so a warp that is spread over many rows takes more turns.
  /// Returns that cost per step, in instructions.
  double conflicts(int64_t neighbours) const {
    if (!gpu_.runs_along_rows) return 0;
    const int64_t line = std::min(gpu_.vector_axis().extent * lane_pitch(), kGpuLineBytes);
    return static_cast<double>(loaded_bytes_ *
                               std::max<int64_t>(line / (neighbours * gpu_.lanes * lane_pitch()) - 1, 0));
  }

  /// The work of loading `steps` vectors and computing on them.
  BlockWork vectors_work(int64_t steps) const {
    const double instructions =
        static_cast<double>(steps) * (kAddressInstructions * static_cast<double>(vector_operands_) +
                                      static_cast<double>(gpu_.lanes * costs_.element)) +
        static_cast<double>(gpu_.tracks() * (costs_.leaf + costs_.merge));
    return {
        (waits_for_memory_ ? kGlobalLoadNanoseconds : kSharedLoadNanoseconds) + instructions * kIndependentNanoseconds,
        instructions};
  }

  BlockWork exchange_work(int64_t team, int64_t networks) const {
    const int64_t crews = team / crew_size(team);
    const int64_t rounds = networks * ceil_log2(crew_size(team)) + (crews > 1 ? crews : 0);
    const int64_t each_round = costs_.merge + 2 * ceil_div(state_bytes_, 4) + 4;
    const auto instructions = static_cast<double>(gpu_.tracks() * rounds * each_round);
    return {instructions * kDependentNanoseconds +
                (crews > 1 ? 2 * kBarrierNanoseconds * static_cast<double>(gpu_.tracks()) : 0),
            instructions};
  }

  GpuSchedule map_schedule() const {
    if (gpu_.is_crosswise()) return crosswise_schedule();
    // Few elements are spread over more blocks.
    GpuSchedule schedule{.steps = steps_for(gpu_.kept_points(), kGpuThreads * (is_tile_ ? 1 : 4 * platform_.cores))};
    schedule.blocks = ceil_div(gpu_.kept_points(), kGpuThreads * schedule.steps);
    schedule.work = vectors_work(schedule.steps);
    schedule.work.bytes = global_bytes_ * waste(kGpuThreads) / static_cast<double>(schedule.blocks);
    return schedule;
  }

  /// A block takes a line's width of the vector axis, and a *group* of the other.
  GpuSchedule crosswise_schedule() const {
    const int64_t width = std::min(kGpuLineBytes / kGpuVectorBytes, ceil_power_of_two(gpu_.kept_points()));
    const int64_t max_team = ceil_power_of_two(ceil_div(gpu_.reduced_points(), gpu_.cross_steps));
    GpuSchedule schedule{.team = std::min(kGpuThreads / width, max_team), .steps = gpu_.cross_steps};
    schedule.group_steps = schedule.team * schedule.steps;
    schedule.groups = ceil_div(gpu_.reduced_points(), schedule.group_steps);
    schedule.blocks = ceil_div(gpu_.kept_points(), kGpuThreads / schedule.team) * schedule.groups;
    schedule.work = vectors_work(schedule.steps);
    schedule.work.bytes = global_bytes_ / static_cast<double>(schedule.blocks);
    return schedule;
  }

  /// Each block takes a ticket, and then waits for the totals of its run and for its carry.
  void chain(GpuSchedule& schedule) const {
    const int64_t block = schedule.team * schedule.steps;
    const int64_t record_bytes = struct_bytes(concat(std::vector{DType::Int64}, scanner().monoid.dtypes())) +
                                 ceil_align(struct_bytes(scanner().carry_dtypes()), 8);
    schedule.is_chained = true;
    schedule.groups = ceil_div(gpu_.reduced_points(), block);
    schedule.group_steps =
        block * std::clamp<int64_t>(scanner().longest_interval / block / gpu_.lanes, 1, kMaxScanBlocks);
    schedule.scratch_bytes += record_bytes;
    schedule.record_bytes = record_bytes;
    schedule.work.latency += 3 * kGlobalLoadNanoseconds;
  }

  GpuSchedule row_schedule(int64_t team, int64_t share) const {
    const int64_t points = gpu_.reduced_points();
    GpuSchedule schedule{.team = team, .steps = steps_for(points, team), .group_steps = points};
    const int64_t block = team * schedule.steps;
    schedule.scratch_bytes = scratch_bytes(team);
    if (share < ceil_div(points, block) && stage_.has_scan() && gpu_.runs_along_rows && team == kGpuThreads) {
      chain(schedule);
    } else if (share < ceil_div(points, block)) {
      if (stage_.has_scan())
        share =
            std::min({share, kMaxScanBlocks, std::max<int64_t>(scanner().longest_interval / block / gpu_.lanes, 1)});
      schedule.groups = ceil_div(points, share * block);
      schedule.group_steps = ceil_align(ceil_div(points, schedule.groups), block);
    }
    schedule.blocks = ceil_div(gpu_.kept_points(), kGpuThreads / team) * schedule.groups;

    BlockWork each = vectors_work(schedule.steps);
    each.instructions +=
        static_cast<double>(schedule.steps) * conflicts(stage_.has_scan() || stage_.is_commutative() ? team : 1);
    if (stage_.has_scan()) each += exchange_work(team, schedule.steps);
    const double finishing = kRowInstructions + static_cast<double>(gpu_.tracks() * stage_.outputs.body.cost());
    schedule.work += {finishing * kDependentNanoseconds, finishing};
    schedule.work += each.times(schedule.is_chained ? 1 : ceil_div(schedule.group_steps, block));
    if (stage_.has_folds()) schedule.work += exchange_work(team, 1);
    schedule.work.bytes = global_bytes_ * waste(kGpuThreads / team) / static_cast<double>(schedule.blocks);
    return schedule;
  }

  void add_merge(GpuSchedule& schedule) const {
    // As many threads for each row as there are to spare.
    const int64_t spare = floor_power_of_two(ceil_div(2 * platform_.cores * kGpuThreads, gpu_.kept_points()));
    const int64_t team = std::min({ceil_power_of_two(ceil_div(schedule.groups, 4)), spare, kGpuThreads});
    const int64_t record_bytes =
        stage_.has_folds() ? state_bytes_
                           : ceil_align(state_bytes_, 8) + ceil_align(struct_bytes(scanner().carry_dtypes()), 8);
    schedule.merge_team = team;
    schedule.merge_blocks = ceil_div(gpu_.kept_points(), kGpuThreads / team);
    schedule.merge_scratch_bytes = stage_.has_folds() ? scratch_bytes(team) : kGpuThreads * state_bytes_;
    schedule.record_bytes = gpu_.tracks() * record_bytes;

    BlockWork work = BlockWork{kGlobalLoadNanoseconds / 2, static_cast<double>(costs_.merge + 8)}.times(
        ceil_div(schedule.groups, team) * gpu_.tracks());
    work += exchange_work(team, 1);
    work.bytes = 2 * static_cast<double>(schedule.partial_bytes(gpu_)) / static_cast<double>(schedule.merge_blocks);
    if (stage_.has_scan()) {
      work.latency += static_cast<double>(schedule.groups * gpu_.tracks() * (costs_.leaf + 2)) * kDependentNanoseconds;
      // The totals read the elements once more.
      schedule.nanoseconds *= 1.5;
    }
    schedule.nanoseconds += launch_nanoseconds(work, schedule.merge_blocks, {schedule.merge_scratch_bytes}, platform_);
  }

  const GpuStage& gpu_;
  const Stage& stage_;
  const Platform& platform_;
  bool is_tile_;
  int64_t state_bytes_;
  StageCosts costs_;
  int64_t vector_operands_ = 0;
  int64_t loaded_bytes_ = 0;  ///< What a thread loads at each step.
  double global_bytes_ = 0;
  bool waits_for_memory_ = false;
  int64_t max_steps_ = 1;
  solver::Variables variables_;
};

/// The cost of a custom body is unknown, so it is guessed to be about that of a softmax.
GpuSchedule body_schedule(const GpuStage& stage) {
  constexpr double kInstructionsPerElement = 30;
  GpuSchedule schedule{.work = {kGlobalLoadNanoseconds + kBarrierNanoseconds, kRowInstructions}};
  double max_elements = 0;
  for (size_t i = 0; i < stage.operands.size(); ++i) {
    double elements = 1;
    for (const Axis& axis : stage.kept) elements *= axis.stride_bytes[i] != 0 ? static_cast<double>(axis.extent) : 1;
    if (!stage.operands[i].is_local)
      schedule.work.bytes += elements * static_cast<double>(bytes_of(stage.operands[i].dtype));
    max_elements = std::max(max_elements, elements);
  }
  const double instructions = std::ceil(max_elements / kGpuThreads) * kInstructionsPerElement;
  schedule.work += {instructions * kDependentNanoseconds, instructions};
  return schedule;
}

GpuSchedule best_schedule(const GpuStageModel& model, const Advice& advice = {}) {
  Solution solution = solve(model, advice);
  GpuSchedule schedule = model.describe(solution.point);
  schedule.solution = std::move(solution);
  return schedule;
}

}  // namespace

int64_t crew_size(const GpuStage& stage, int64_t team, int64_t block_threads) {
  return stage.runs_along_rows ? std::min(team, kGpuWarp) : std::max<int64_t>(team * kGpuWarp / block_threads, 1);
}

StageCosts::StageCosts(const Stage& stage) : element(stage.main_sweep().body.cost() + 1) {
  for (const Fold& fold : stage.folds()) {
    merge += fold.reducer.monoid.combine.cost();
    for (const LeafPass& pass : fold.reducer.passes) {
      element += pass.lift.cost() + pass.monoid.combine.cost();
      leaf += pass.finish.cost();
    }
  }
  if (!stage.has_scan()) return;
  const Scanner& scanner = stage.scan().scanner;
  merge = scanner.long_monoid().combine.cost();
  leaf = scanner.advance.cost();
  element += scanner.cost() + stage.outputs.body.cost();
}

GpuSchedule schedule_grid(const GpuStage& stage, const Platform& platform, const Advice& advice) {
  if (stage.stage->is<ScatterStage>()) return schedule_scatter(stage, platform);
  if (stage.stage->is<SortStage>()) return schedule_sort(stage, platform);
  const GpuStageModel model(stage, platform, advice.block_length, false);
  GpuSchedule schedule = best_schedule(model, advice);
  if (stage.stage->has_folds() && stage.has_open_length() && !schedule.is_group()) model.allow_for_groups(schedule);
  return schedule;
}

GpuSchedule schedule_block(const GpuStage& stage, const Platform& platform, std::optional<int64_t> block_length) {
  if (stage.stage->is<CustomStage>()) return body_schedule(stage);
  return best_schedule(GpuStageModel(stage, platform, block_length, true));
}

}  // namespace tilefold
