#include "backend/cuda/plan/held_rows.h"

#include <algorithm>

#include "support/sequence.h"

namespace tilefold {
namespace {

/// With more threads, each has under 128 registers.
constexpr int64_t kMaxBlockThreads = 512;
constexpr int64_t kMinBlockThreads = 128;
/// The registers that a thread may fill with its part of a row, and those that it needs besides.
constexpr int64_t kMaxHeldBytes = 256;
constexpr int64_t kOtherRegisters = 24;
/// The bytes of a map's loads that run ahead of its stores.
constexpr int64_t kBytesAhead = 64;
/// It bounds the time to compile, and keeps the code in the instruction cache.
constexpr int64_t kMaxInstructions = 6000;
/// The size of a kernel's parameters that every driver accepts.
constexpr int64_t kMaxArgumentWords = 512;
/// Down columns, a block reads this many vectors side by side, which make a line.
constexpr int64_t kColumnVectors = 8;

/// The stage's axes that number its rows, and then those that run along one.
std::pair<Dims, Dims> row_axes_of(const Kernel& kernel, const Stage& stage) {
  Dims rows = stage.tile_axes;
  Dims along;
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    if (stage.shape[axis] == 1 || std::ranges::count(stage.tile_axes, axis) > 0) continue;
    (kernel.stages.size() == 1 && !stage.reduced[axis] ? rows : along).push_back(axis);
  }
  return {rows, along};
}

Extents picked(const Extents& values, const Dims& first, const Dims& second = {}) {
  Extents chosen;
  for (const Dims* axes : {&first, &second}) {
    for (const int64_t axis : *axes) chosen.push_back(values[axis]);
  }
  return chosen;
}

bool may_be_held(const Stage& stage, const Dims& along, std::optional<int64_t> block_length) {
  const auto is_reduced = [&](int64_t axis) { return stage.reduced[axis]; };
  const int64_t length = picked(stage.shape, along).product().hint();
  if (stage.is_empty() || along.empty() || (!stage.is_map() && !std::ranges::all_of(along, is_reduced))) return false;
  return stage.visit([](const MapStage&) { return true; }, [&](const FoldStage&) { return stage.is_commutative(); },
                     [&](const ScanStage& own) {
                       const Scanner& scanner = own.scan.scanner;
                       return along.size() == 1 && !scanner.is_sequential &&
                              length <= std::min(scanner.longest_interval, block_length.value_or(length));
                     },
                     [](const OneOf<ScatterStage, WindowStage, SortStage, CustomStage> auto&) { return false; });
}

/// All the stages as one, so that they get the same axes and vectors.
struct JointSpace {
  bool add(const Kernel& kernel, const Stage& own, std::optional<int64_t> block_length) {
    const auto [rows, along] = row_axes_of(kernel, own);
    if (operands.empty()) {
      stage.set_extents(picked(own.extents(), rows, along));
      for (int64_t axis = rows.size(); axis < stage.shape.size(); ++axis) stage.reduced.set(axis);
    }
    if (picked(own.extents(), rows, along) != stage.extents() || !may_be_held(own, along, block_length)) return false;
    std::vector<Operand>& list = operands.emplace_back(own.operands);
    for (Operand& operand : list) operand.set_layout(operand.offset(), picked(operand.strides(), rows, along));
    if (own.reads_position()) list.push_back(positions());
    for (Operand operand : list) {
      // It has no memory to be aligned in.
      if (operand.is_local) operand.set_layout(operand.offset(), Extents::zeros(stage.shape.size()));
      stage.operands.push_back(std::move(operand));
    }
    return true;
  }

  Operand positions() const {
    Extents strides = dense_strides(stage.extents());
    for (int64_t axis = 0; !stage.reduced[axis]; ++axis) strides[axis] = 0;
    Operand index{.buffer = Operand::kIndex, .dtype = DType::Int64};
    index.set_layout(0, strides);
    return index;
  }

  Stage stage;
  std::vector<std::vector<Operand>> operands;  ///< Those of each stage, with strides along the joint axes.
};

int64_t max_cluster_of(const Platform& platform) {
  return std::min(floor_power_of_two(platform.sub_blocks), kGpuMaxCluster);
}

bool moves_along(const std::vector<Axis>& axes, int64_t operand) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return axis.stride_bytes[operand] != 0; });
}

}  // namespace

int64_t max_held_elements(const Platform& platform) {
  return max_cluster_of(platform) * kMaxBlockThreads * kMaxHeldBytes / 4;
}

std::optional<HeldRows> HeldRows::of(const Kernel& kernel, const Platform& platform,
                                     std::optional<int64_t> block_length, bool is_fallback) {
  const auto is_scan = [](const auto& stage) { return stage->has_scan(); };
  HeldRows rows(platform);
  rows.has_scans_ = std::ranges::any_of(kernel.stages, is_scan);
  JointSpace joint;
  if ((kernel.stages.size() == 1 && !rows.has_scans_) ||
      !std::ranges::all_of(kernel.stages, [&](const auto& stage) { return joint.add(kernel, *stage, block_length); }))
    return std::nullopt;

  GpuStage space(std::make_shared<const Stage>(joint.stage));
  for (const auto& stage : kernel.stages)
    space.limit_tracks(struct_bytes(stage->has_scan() ? stage->scan().scanner.monoid.dtypes() : stage->state_dtypes()));
  const auto axes = std::ssize(space.kept) + std::ssize(space.reduced);
  int64_t words = 0;
  for (int64_t first = 0; const auto& stage : kernel.stages) {
    std::vector<int64_t> own(joint.operands[rows.stages_.size()].size());
    std::ranges::generate(own, [&] { return first++; });
    GpuStage& part = rows.stages_.emplace_back(space.with_stage(stage, own));
    for (size_t i = 0; i < stage->operands.size(); ++i) part.operands[i].is_local = stage->operands[i].is_local;
    words += (axes + 2) * (std::ssize(own) + 4) + std::ssize(stage->all_sources());
  }
  if (words > kMaxArgumentWords || !rows.assign_slots(joint.operands)) return std::nullopt;
  rows.count_needs();
  if (is_fallback) rows.element_bytes_ /= 2;

  const int64_t points = space.reduced_points();
  const int64_t max_cluster = rows.has_scans_ ? 1 : max_cluster_of(platform);
  const int64_t max_threads = std::min(ceil_power_of_two(points), max_cluster * kMaxBlockThreads);
  rows.variables_.count = 1;
  rows.variables_.slots[0] = {.extent = max_threads, .max = max_threads, .doubles = true, .is_local = false};
  solver::Point threads;
  for (threads.values[0] = 1; threads[0] <= max_threads; threads.values[0] *= 2) {
    if (!rows.fits(threads)) continue;
    rows.variables_.slots[0].min = threads[0];
    return rows;
  }
  return std::nullopt;
}

bool HeldRows::assign_slots(const std::vector<std::vector<Operand>>& operands) {
  struct Origin {
    size_t stage;
    int64_t operand;
  };
  std::vector<Origin> origins;
  for (size_t at = 0; at < stages_.size(); ++at) {
    GpuStage& stage = stages_[at];
    for (int64_t i = 0; i < std::ssize(stage.stage->operands); ++i) {
      const Operand& operand = operands[at][i];
      const auto source_of = [&](Origin origin) -> const Operand& { return operands[origin.stage][origin.operand]; };
      const auto is_written = [&](Origin x) { return source_of(x).is_output && source_of(x).buffer == operand.buffer; };
      const auto same = std::ranges::find_if(origins, [&](Origin x) {
        const Operand& source = source_of(x);
        return x.stage < at && !operand.is_index() && !operand.is_output && source.buffer == operand.buffer &&
               source.offset() == operand.offset() && source.strides() == operand.strides();
      });
      if (same != origins.end()) {
        GpuStage& first = stages_[same->stage];
        const Holding fresh{std::ssize(values_), !source_of(*same).is_local};
        const int64_t slot = first.holdings.try_emplace(same->operand, fresh).first->second.slot;
        if (slot == fresh.slot) values_.push_back({operand.dtype, first.is_per_element(same->operand), same->stage});
        values_[slot].last_stage = at;
        stage.holdings[i] = {slot, false};
      } else if (std::ranges::any_of(origins, is_written)) {
        return false;
      } else if (operand.is_output ||
                 (!operand.is_index() && moves_along(stage.kept, i) && moves_along(stage.reduced, i))) {
        origins.push_back({at, i});
      }
    }
  }
  return std::ranges::all_of(origins, [&](Origin x) {
    return !operands[x.stage][x.operand].is_local || stages_[x.stage].holdings.contains(x.operand);
  });
}

void HeldRows::count_needs() {
  for (size_t at = 0; at < stages_.size(); ++at) {
    const GpuStage& stage = stages_[at];
    int64_t bytes = 0;
    for (const Value& value : values_) {
      if (value.is_per_element && value.first_stage < at && at <= value.last_stage)
        bytes += std::max<int64_t>(bytes_of(value.dtype), 4);
    }
    for (int64_t i = 0; i < std::ssize(stage.stage->operands); ++i) {
      const Operand& operand = stage.operands[i];
      if (operand.is_index() || !stage.touches_memory(i) || !moves_along(stage.kept, i) ||
          !moves_along(stage.reduced, i))
        continue;
      row_bytes_ += static_cast<double>(stage.reduced_points() * stage.lanes * bytes_of(operand.dtype));
      // A map lets go of each vector before it loads the next.
      if (!operand.is_output && !stage.stage->is_map()) bytes += std::max<int64_t>(bytes_of(operand.dtype), 4);
    }
    if (stage.stage->has_scan()) bytes = std::max(bytes, 2 * struct_bytes(stage.state_dtypes()));
    element_bytes_ = std::max({element_bytes_, bytes, int64_t{4}});
    element_cost_ += StageCosts(*stage.stage).element;
  }
}

GpuSchedule HeldRows::shared_schedule(int64_t threads) const {
  const GpuStage& space = stages_[0];
  const int64_t side_by_side =
      space.runs_along_rows ? 1 : std::min(kColumnVectors, ceil_power_of_two(space.kept_points()));
  const int64_t max_cluster = has_scans_ ? 1 : max_cluster_of(platform_);
  GpuSchedule schedule;
  // Small blocks come and go at different times, so that some compute while others wait for memory.
  schedule.cluster = std::clamp<int64_t>(threads * side_by_side / kGpuThreads, 1, max_cluster);
  schedule.team = threads / schedule.cluster;
  schedule.block_threads = std::clamp(schedule.team * side_by_side, kMinBlockThreads, kMaxBlockThreads);
  schedule.steps = ceil_div(space.reduced_points(), threads);
  schedule.group_steps = space.reduced_points();
  schedule.blocks = ceil_div(space.kept_points(), schedule.block_threads / schedule.team) * schedule.cluster;

  // The vectors up to the end of a step, for the threads that come last.
  const int64_t crew = crew_size(space, schedule.team, schedule.block_threads);
  const auto steps_within = [&](int64_t vectors) {
    if (space.has_open_length()) return int64_t{0};
    const int64_t steps = has_scans_ ? (vectors - (threads - crew) * schedule.steps) / crew : vectors / threads;
    return std::clamp<int64_t>(steps, 0, schedule.steps);
  };
  schedule.held = {.has_scans = has_scans_,
                   .live_steps = steps_within(space.reduced_points()),
                   .whole_steps = space.reduced.size() == 1 ? steps_within(space.reduced[0].extent / space.lanes) : 0};
  return schedule;
}

GpuSchedule HeldRows::schedule_of(const GpuStage& stage, GpuSchedule schedule) {
  constexpr double kPlaceInstructions = 12;
  const StageCosts costs(*stage.stage);
  int64_t loaded_bytes = 0;
  bool waits_for_memory = false;
  for (int64_t i = 0; i < std::ssize(stage.stage->operands); ++i) {
    if (stage.operands[i].is_output || !stage.touches_memory(i) || !moves_along(stage.reduced, i)) continue;
    loaded_bytes += stage.lanes * bytes_of(stage.operands[i].dtype);
    waits_for_memory = waits_for_memory || moves_along(stage.kept, i);
  }
  const int64_t ahead = (waits_for_memory ? 2 : 1) * kBytesAhead / std::max<int64_t>(loaded_bytes, 1);
  if (schedule.held) schedule.held->steps_ahead = std::min(ahead, schedule.steps - 1);
  const double own = kPlaceInstructions + static_cast<double>(schedule.steps * (stage.lanes * costs.element + 1));
  schedule.work = {own * kIndependentNanoseconds + (waits_for_memory ? kGlobalLoadNanoseconds : 0), own};
  if (stage.stage->is_map()) return schedule;

  const int64_t crew = crew_size(stage, schedule.team, schedule.block_threads);
  const int64_t parts = schedule.team / crew * schedule.cluster;
  const int64_t state_bytes = struct_bytes(stage.state_dtypes());
  const int64_t rounds = stage.stage->has_scan() ? schedule.steps * ceil_log2(crew) + parts : ceil_log2(crew * parts);
  const auto shared = static_cast<double>(stage.tracks() * (rounds * (costs.merge + ceil_div(state_bytes, 4)) +
                                                            costs.leaf + stage.stage->outputs.body.cost()));
  schedule.work += {shared * kDependentNanoseconds, shared};
  if (parts == 1) return schedule;
  schedule.work.latency += schedule.cluster > 1 ? kClusterBarrierNanoseconds : kBarrierNanoseconds;
  schedule.scratch_bytes = ceil_align(schedule.block_threads / crew * stage.tracks() * state_bytes, kGpuVectorBytes);
  return schedule;
}

GpuKernel HeldRows::describe(int64_t threads) const {
  const GpuStage& space = stages_[0];
  const GpuSchedule shared = shared_schedule(threads);
  GpuKernel kernel{.residency = Residency::Held, .blocks = shared.blocks};
  BlockWork work;
  for (const GpuStage& stage : stages_) {
    GpuSchedule& schedule = kernel.schedules.emplace_back(schedule_of(stage, shared));
    if (schedule.held) schedule.held->scratch_offset = kernel.scratch_bytes;
    kernel.scratch_bytes += schedule.scratch_bytes;
    work += schedule.work;
  }
  const int64_t teams = shared.block_threads / shared.team;
  const int64_t neighbours = space.runs_along_rows ? shared.team : teams;
  const int64_t item_bytes = std::max<int64_t>(std::abs(space.vector_axis().stride_bytes[0]), 1);
  const int64_t stretch =
      neighbours * space.lanes < space.vector_axis().extent ? neighbours * space.lanes * item_bytes : kGpuLineBytes;
  work.bytes = row_bytes_ * static_cast<double>(std::min(teams, space.kept_points())) /
               static_cast<double>(shared.cluster) * waste_of_stretches(stretch);
  const int64_t registers = kOtherRegisters + shared.steps * space.lanes * element_bytes_ / 4;
  kernel.nanoseconds =
      launch_nanoseconds(work, shared.blocks, {kernel.scratch_bytes, shared.block_threads, registers}, platform_);
  return kernel;
}

bool HeldRows::fits(const solver::Point& threads) const {
  const int64_t elements = ceil_div(stages_[0].reduced_points(), threads[0]) * stages_[0].lanes;
  return elements * element_bytes_ <= kMaxHeldBytes && elements * element_cost_ <= kMaxInstructions &&
         describe(threads[0]).scratch_bytes <= platform_.local_bytes;
}

double HeldRows::cost(const solver::Point& threads) const { return describe(threads[0]).nanoseconds; }

GpuKernel HeldRows::plan(const Advice& advice) const {
  Solution solution = solve(*this, advice);
  GpuKernel kernel = describe(solution.point[0]);
  kernel.solution = std::move(solution);
  kernel.stages = stages_;
  for (const Value& value : values_) {
    kernel.slots.push_back({value.dtype, value.is_per_element ? stages_[0].lanes : stages_[0].tracks(),
                            value.is_per_element ? kernel.schedules[0].steps : 1});
  }
  return kernel;
}

}  // namespace tilefold
