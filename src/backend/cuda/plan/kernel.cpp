#include "backend/cuda/plan/kernel.h"

#include <algorithm>

#include "backend/cuda/plan/held_rows.h"
#include "backend/cuda/plan/kept_rows.h"
#include "backend/plan/choice.h"
#include "backend/plan/lifetimes.h"
#include "graph/custom_definition.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// The size of a kernel's parameters that every driver accepts.
constexpr int64_t kMaxTiledArgumentBytes = 4096;
/// A kernel is tiled, however slow that looks, if its local buffers exceed this multiple of all the shared memory.
constexpr int64_t kMaxStreamedScale = 8;
constexpr int64_t kSpilledBlocksPerCore = 4;

/// The most shared memory that a kernel may declare for itself.
constexpr int64_t kMaxStaticBytes = 48 << 10;

bool has_open_extents(const Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [](const auto& stage) { return has_symbols(*stage); });
}

GpuKernel streaming(const Kernel& kernel, const Platform& platform, std::optional<int64_t> block_length,
                    Advisor& advisor, bool is_unbounded = false) {
  GpuKernel plan;
  for (const auto& source : kernel.stages) {
    GpuStage& stage = plan.stages.emplace_back(source);
    stage.is_unbounded = is_unbounded;
    const auto search = [&](const Advice& advice) { return schedule_grid(stage, platform, advice); };
    plan.schedules.push_back(stage.has_results ? advisor.tile(*source, platform, block_length, search) : GpuSchedule());
    plan.nanoseconds += plan.schedules.back().nanoseconds;
  }
  return plan;
}

/// An upper bound on the size of the stage's TiledArguments.
int64_t argument_bytes(const GpuStage& stage) {
  const int64_t operands = std::ssize(stage.operands);
  const size_t axes = stage.kept.size() + stage.reduced.size() + stage.tiles.size();
  const size_t scalars = stage.stage->all_sources().size();
  return 8 * static_cast<int64_t>(2 * operands + axes * (3 + operands) + scalars + 13);
}

/// The solver's model of a tiled kernel. Its one variable is the tile's extent along the last tile axis.
class GpuTileModel {
 public:
  GpuTileModel(const KeptRows& rows, Residency residency, const Platform& platform, std::optional<int64_t> block_length)
      : rows_(rows),
        residency_(residency),
        platform_(platform),
        block_length_(block_length),
        points_(checked_product(rows.kernel.tile_extents)) {
    const Dims& extents = rows.kernel.tile_extents;
    extent_ = extents.empty() ? 1 : extents[extents.size() - 1];
    // Enough for every thread to have a few vectors of the narrowest stage.
    int64_t max_chunk = std::min(extent_, 16 * kGpuThreads);
    // A custom body gets at least two tiles, since its cost is only a guess.
    if (rows.kernel.first_custom() != nullptr) max_chunk = std::min(max_chunk, ceil_div(points_, 2));
    variables_.count = 1;
    variables_.cores = platform.cores;
    variables_.slots[0] = {.extent = extent_, .max = residency == Residency::Spilled ? 1 : max_chunk, .doubles = true};
  }

  const solver::Variables& variables() const { return variables_; }
  bool fits(const solver::Point& tile) const {
    return residency_ == Residency::Spilled || packed(tile[0]).bytes <= platform_.local_bytes;
  }
  double cost(const solver::Point& tile) const { return describe(tile[0]).nanoseconds; }

  /// A plan that cannot be launched gets the time kNever.
  GpuKernel describe(int64_t chunk) const {
    const Packing local = packed(chunk);
    GpuKernel plan{.residency = residency_,
                   .chunk = chunk,
                   .tile_count = points_ / extent_ * ceil_div(extent_, chunk),
                   .tile_bytes = local.bytes,
                   .local_offsets = local.offsets};
    BlockWork work;
    int64_t arguments = 0;
    for (const auto& source : rows_.kernel.stages) {
      const GpuStage& stage = plan.stages.emplace_back(source, chunk);
      const GpuSchedule& schedule = plan.schedules.emplace_back(schedule_block(stage, platform_, block_length_));
      plan.scratch_bytes = std::max(plan.scratch_bytes, ceil_align(schedule.scratch_bytes, kGpuVectorBytes));
      work += schedule.work;
      arguments += argument_bytes(stage);
    }
    const bool is_spilled = residency_ == Residency::Spilled;
    plan.blocks = std::min(plan.tile_count, is_spilled ? kSpilledBlocksPerCore * platform_.cores : int64_t{1} << 30);
    const bool can_launch = plan.shared_bytes() <= platform_.local_bytes && arguments < kMaxTiledArgumentBytes;
    plan.nanoseconds =
        can_launch ? launch_nanoseconds(work, plan.tile_count, {plan.shared_bytes()}, platform_) : kNever;
    return plan;
  }

  static constexpr double kNever = 1e200;

 private:
  Packing packed(int64_t chunk) const {
    Lifetimes lifetimes;
    for (int64_t i = 0; i < std::ssize(rows_.kernel.stages); ++i) {
      for (const Operand& operand : rows_.kernel.stages[i]->operands) {
        if (operand.is_local) lifetimes.note(operand.buffer, rows_.local_bytes.at(operand.buffer) / points_ * chunk, i);
      }
    }
    return lifetimes.packed(kGpuVectorBytes);
  }

  const KeptRows& rows_;
  Residency residency_;
  const Platform& platform_;
  std::optional<int64_t> block_length_;
  int64_t points_;
  int64_t extent_ = 1;
  solver::Variables variables_;
};

/// Only the compiler knows how much shared memory a body declares, so the tile leaves it all that it could.
Platform with_room_for_bodies(Platform platform, const Kernel& kernel) {
  const auto declares_some = [](const auto& stage) {
    const auto* custom = stage->template as<CustomStage>();
    return custom != nullptr && custom->use->op->args.cuda.find("__shared__") != std::string::npos;
  };
  if (std::ranges::any_of(kernel.stages, declares_some))
    platform.local_bytes = std::max<int64_t>(platform.local_bytes - kMaxStaticBytes, platform.local_bytes / 4);
  return platform;
}

GpuKernel plan_without_registers(const Program& program, const Kernel& kernel, const Platform& platform,
                                 std::optional<int64_t> block_length, Advisor& advisor) {
  const bool has_body = kernel.first_custom() != nullptr;
  GpuKernel best = has_body ? GpuKernel() : streaming(kernel, platform, block_length, advisor);
  if (kernel.stages.size() == 1 && !has_body) return best;
  // A tile's memory is laid out for its extents.
  if (has_open_extents(kernel)) return best;
  if (std::ranges::any_of(kernel.stages, [](const auto& stage) { return stage->template is<SortStage>(); })) {
    if (has_body)
      fail<ValueError>("on a GPU, {} cannot share a kernel with a sort; fuse the two apart",
                       kernel.first_custom()->name);
    return best;
  }
  const auto consider = [&](const KeptRows& rows, Residency residency) {
    const GpuTileModel model(rows, residency, platform, block_length);
    GpuKernel plan = model.describe(solve(model, {}).point[0]);
    if (plan.nanoseconds < best.nanoseconds) best = std::move(plan);
  };
  const KeptRows plain = without_kept_rows(program, kernel);
  int64_t whole_bytes = 0;
  for (const auto& entry : plain.local_bytes) whole_bytes += entry.second;
  const bool must_tile =
      has_body || (whole_bytes > kMaxStreamedScale * platform.cores * platform.local_bytes &&
                   checked_product(kernel.tile_extents) > 2 * kSpilledBlocksPerCore * platform.cores);
  if (must_tile) best.nanoseconds = GpuTileModel::kNever;

  const KeptRows kept = with_kept_rows(program, kernel);
  if (kept.kernel.stages.size() > kernel.stages.size()) consider(kept, Residency::Resident);
  consider(plain, Residency::Resident);
  if (must_tile && !best.is_tiled()) consider(plain, Residency::Spilled);
  if (has_body && !best.is_tiled())
    fail<ValueError>("the kernel of {} has so many operands and axes that CUDA cannot pass them", kernel.name());
  return best;
}

}  // namespace

GpuKernel plan_gpu_kernel(const Program& program, const Kernel& kernel, const Platform& platform,
                          std::optional<int64_t> block_length, Advisor& advisor, bool is_unbounded) {
  if (has_open_extents(kernel)) {
    if (kernel.first_custom() != nullptr) throw ValueError("a custom operation has no open extents on a GPU");
    if (is_unbounded) return streaming(kernel, platform, block_length, advisor, is_unbounded);
  }
  const Platform rest = with_room_for_bodies(platform, kernel);
  const std::optional<HeldRows> rows = HeldRows::of(kernel, platform, block_length);
  // The forms are compared by their estimates alone, so that tuning times only the one that runs.
  Advisor unadvised({}, 0);
  if (rows &&
      rows->plan({}).nanoseconds < plan_without_registers(program, kernel, rest, block_length, unadvised).nanoseconds)
    return advisor.tile(kernel, platform, block_length, [&](const Advice& advice) { return rows->plan(advice); });
  return plan_without_registers(program, kernel, rest, block_length, advisor);
}

}  // namespace tilefold
