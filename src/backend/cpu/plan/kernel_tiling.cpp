#include "backend/cpu/plan/kernel_tiling.h"

#include <algorithm>
#include <map>

#include "backend/cpu/plan/costs.h"
#include "graph/custom_definition.h"
#include "shape/memory.h"

namespace tilefold {
namespace {

/// The part of a CPU's local memory that a tile has to itself. The rest is for the next tile, and for what is stored.
constexpr double kCacheShare = 0.25;
/// The cost of each byte that a later stage reads again, from the next level of cache and from main memory.
constexpr double kFarCacheCost = 0.4;
constexpr double kMainMemoryCost = 1;
/// A core's part of the last cache is this many times its local memory.
constexpr double kFarCacheScale = 4;
/// The cost of each byte that every tile copies again, such as the columns of a pairwise fold.
constexpr double kSharedCost = kPairwiseSetupRows / 2;
/// The cost of the barrier between two stages, relative to starting a thread.
constexpr double kBarrierShare = 0.15;
/// Local buffers larger than this are tiled even if the tile overflows, so that they never exist whole.
constexpr int64_t kMaxStreamedBytes = int64_t{1} << 20;
/// The limit on a tile's local buffers if every tile copies the same columns, and so needs many rows to pay for that.
constexpr int64_t kMaxPairwiseBytes = int64_t{8} << 20;
/// The cost of one call of a custom body that is compiled, and of one that is interpreted, as in Python.
constexpr double kBodyCallCost = 10'000;
constexpr double kInterpretedCallCost = 1'000'000;
/// The part of a tile for which the cores wait at the end, when what a body costs is only a guess.
constexpr double kBodyStragglerShare = 0.5;

struct Footprint {
  int64_t point_bytes = 0;   ///< What several stages touch at one point of the tile axes.
  int64_t local_bytes = 0;   ///< All of the local buffers.
  int64_t reread_bytes = 0;  ///< What stages touch at one point after an earlier one has.
  int64_t local_point_bytes = 0;
  int64_t shared_bytes = 0;      ///< What folds read again for each neighbouring tile.
  int64_t body_point_bytes = 0;  ///< What custom operations touch at one point.
  double body_call_cost = 0;
};

/// The number of points on the tile axes, leaving out the axes along which the operand is broadcast.
int64_t tile_points_of(const Stage& stage, const Operand& operand) {
  int64_t points = 1;
  for (const int64_t axis : stage.tile_axes) points *= operand.stride_bytes[axis] != 0 ? stage.shape[axis] : 1;
  return points;
}

struct Touches {
  int64_t count = 0;
  int64_t point_bytes = 0;
};

void add_touches(const Stage& stage, std::map<int64_t, Touches>& by_buffer, Footprint& footprint) {
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const Operand& operand = stage.operands[i];
    const int64_t point_bytes = stage.bytes_of_operand(i) / tile_points_of(stage, operand);
    const bool is_shared =
        !stage.tile_axes.empty() && operand.stride_bytes[stage.tile_axes[stage.tile_axes.size() - 1]] == 0;
    if (is_shared && stage.has_folds()) footprint.shared_bytes += point_bytes;
    if (operand.is_index() || is_shared) continue;
    if (stage.is<CustomStage>()) footprint.body_point_bytes += point_bytes;
    Touches& touches = by_buffer[operand.buffer];
    touches = {touches.count + 1, std::max(touches.point_bytes, point_bytes)};
  }
}

Footprint footprint_of(const Program& program, const Kernel& kernel) {
  std::map<int64_t, Touches> by_buffer;
  Footprint footprint;
  for (const auto& stage : kernel.stages) {
    add_touches(*stage, by_buffer, footprint);
    if (stage->is<CustomStage>())
      footprint.body_call_cost +=
          stage->as<CustomStage>()->use->op->is_interpreted ? kInterpretedCallCost : kBodyCallCost;
  }
  const std::map<int64_t, int64_t> overwritten = overwritten_buffers(kernel);
  int64_t tile_bytes = 0;
  for (const auto& [index, touches] : by_buffer) {
    const Buffer& buffer = program.buffers[index];
    const bool has_own_memory = !overwritten.contains(index);
    if (touches.count > 1 && has_own_memory) footprint.point_bytes += touches.point_bytes;
    footprint.reread_bytes += (touches.count - (buffer.is_local ? 0 : 1)) * touches.point_bytes;
    if (!buffer.is_local) continue;
    footprint.local_bytes += dense_bytes(buffer.spec);
    if (has_own_memory) tile_bytes += dense_bytes(buffer.spec);
  }
  footprint.local_point_bytes = tile_bytes / checked_product(kernel.tile_extents);
  footprint.point_bytes = std::max<int64_t>(footprint.point_bytes, 1);
  return footprint;
}

/// The cost model of a kernel. It has a variable for each of the innermost tile axes, and a last one that is 2 for a
/// resident kernel and 1 for a streaming one.
class KernelModel {
 public:
  KernelModel(const Program& program, const Kernel& kernel, const Platform& platform)
      : extents_(kernel.tile_extents),
        platform_(platform),
        footprint_(footprint_of(program, kernel)),
        stages_(static_cast<double>(kernel.stages.size())),
        points_(checked_product(extents_)),
        first_(std::max<int64_t>(extents_.size() - TileSpace::kMaxAxes, 0)),
        form_slot_(static_cast<int>(extents_.size() - first_)),
        stride_bytes_(kernel.least_tile_stride()) {
    for (const auto& stage : kernel.stages) work_ += stage->work();
    variables_.cores = calls_bodies() ? platform.cores : cores_for(work_, platform);
    variables_.count = form_slot_ + 1;
    for (int slot = 0; slot < form_slot_; ++slot) {
      const int64_t extent = extents_[first_ + slot];
      variables_.slots[slot] = {
          .extent = extent, .max = extent, .order = -slot, .inner = slot + 1 < form_slot_ ? slot + 1 : solver::kNone};
    }
    if (form_slot_ > 0) align(variables_.slots[form_slot_ - 1], granule(kernel));
    const bool must_tile = calls_bodies() || (has_large_intermediates(kernel) && points_ > 1);
    variables_.slots[form_slot_] = {
        .extent = 2, .min = must_tile ? 2 : 1, .max = 2, .doubles = true, .is_local = false};
    if (!must_tile && !fits(solver::Solver(*this).smallest())) variables_.slots[form_slot_].max = 1;
  }

  const solver::Variables& variables() const { return variables_; }

  bool fits(const solver::Point& tile) const {
    if (!is_resident(tile)) return true;
    // With a custom body, every core must get a tile, and half of its cache stays free for the body's temporaries.
    if (calls_bodies() &&
        points_in(tile) > std::min(even_share(), platform_.local_bytes / 2 / footprint_.body_point_bytes))
      return false;
    const int64_t room = std::clamp(footprint_.shared_bytes, kMaxStreamedBytes / 2, kMaxPairwiseBytes);
    return points_in(tile) <= room / std::max<int64_t>(footprint_.local_point_bytes, 1);
  }

  double cost(const solver::Point& tile) const {
    const auto cores = static_cast<double>(variables_.cores);
    const auto point_bytes = static_cast<double>(footprint_.point_bytes);
    if (!is_resident(tile)) {
      return (work_ + reread_cost(point_bytes * static_cast<double>(points_) / cores)) / cores +
             stages_ *
                 (2 * kTaskCost + (cores > 1 ? kBarrierShare * static_cast<double>(platform_.min_core_bytes) : 0));
    }
    const auto points = static_cast<double>(points_in(tile));
    const double work =
        work_ + reread_cost(point_bytes * points) +
        stretches(tile) * (cost_of_a_stretch(work_ / cores, platform_, false) + stages_ * kNearStretchCost) +
        static_cast<double>(tile_count(tile)) * (stages_ * (kTaskCost + kTileCost) + footprint_.body_call_cost +
                                                 static_cast<double>(footprint_.shared_bytes) * kSharedCost);
    const double share = points / static_cast<double>(points_);
    return makespan(work, tile_count(tile), share, variables_.cores) +
           (calls_bodies() && cores > 1 ? kBodyStragglerShare * work * share : 0);
  }

  KernelTiling describe(Solution solution) const {
    const solver::Point& tile = solution.point;
    KernelTiling tiling{.is_resident = is_resident(tile), .tile = extents_, .tile_count = tile_count(tile)};
    for (int64_t axis = 0; axis < extents_.size(); ++axis) {
      tiling.tile[axis] = axis < first_ ? 1 : tile[static_cast<int>(axis - first_)];
      if (tiling.tile[axis] < extents_[axis]) tiling.cut = axis;
    }
    tiling.cores = std::min(variables_.cores, tiling.tile_count);
    tiling.local_bytes = points_in(tile) * footprint_.point_bytes;
    // The tile means nothing to a streaming kernel, so one such candidate is enough.
    bool has_streaming = false;
    std::erase_if(solution.candidates,
                  [&](const Choice& choice) { return choice.back() == 1 && std::exchange(has_streaming, true); });
    tiling.solution = std::move(solution);
    return tiling;
  }

 private:
  /// The unit of the last tile axis: whole cache lines and, if there is room, enough points to fill a vector of
  /// outputs.
  int64_t granule(const Kernel& kernel) const {
    const int64_t burst = kernel.points_in_a_burst(platform_.cache_line_bytes);
    const int64_t points_that_fit =
        std::min(platform_.local_bytes / 8 / footprint_.point_bytes, points_ / variables_.cores / 2);
    const int64_t whole = std::max(burst, floor_power_of_two(std::clamp<int64_t>(points_that_fit, 1, 16)));
    return calls_bodies() ? std::min(whole, even_share()) : whole;
  }

  /// Whether streaming would take much more memory than the operands and results do. Between maps an intermediate is no
  /// larger than a result, and a few rows of activations are nothing beside the weights that they meet.
  bool has_large_intermediates(const Kernel& kernel) const {
    return footprint_.local_bytes > std::max(kMaxStreamedBytes, footprint_.shared_bytes / 8) &&
           !std::ranges::all_of(kernel.stages, [](const auto& stage) { return stage->is_map(); });
  }

  bool calls_bodies() const { return footprint_.body_point_bytes > 0; }
  int64_t even_share() const { return ceil_div(points_, variables_.cores); }

  bool is_resident(const solver::Point& tile) const { return tile[form_slot_] == 2; }

  int64_t points_in(const solver::Point& tile) const { return checked_product(std::span(tile.values, form_slot_)); }

  int64_t tile_count(const solver::Point& tile) const {
    int64_t count = 1;
    for (int64_t axis = 0; axis < extents_.size(); ++axis)
      count *= axis < first_ ? extents_[axis] : ceil_div(extents_[axis], tile[static_cast<int>(axis - first_)]);
    return count;
  }

  /// How many contiguous stretches one pass over the input has, if tiles cut the columns that some stage reduces down.
  double stretches(const solver::Point& tile) const {
    if (stride_bytes_ == 0 || tile[form_slot_ - 1] == extents_[extents_.size() - 1]) return 0;
    return static_cast<double>(tile_count(tile)) *
           std::max(static_cast<double>(footprint_.point_bytes) / static_cast<double>(stride_bytes_), 1.0);
  }

  double reread_cost(double core_bytes) const {
    const auto cache = static_cast<double>(platform_.local_bytes);
    return static_cast<double>(footprint_.reread_bytes) * static_cast<double>(points_) *
           (kFarCacheCost * overflow_share(core_bytes, kCacheShare * cache) +
            kMainMemoryCost * overflow_share(core_bytes, kFarCacheScale * cache));
  }

  Dims extents_;
  const Platform& platform_;
  Footprint footprint_;
  double stages_;
  int64_t points_;
  int64_t first_;  ///< The first tile axis that has a variable.
  int form_slot_;
  int64_t stride_bytes_;
  double work_ = 0;
  solver::Variables variables_;
};

bool is_last_use(const Kernel& kernel, size_t stage, const Operand& operand) {
  const auto uses = [&](const auto& other) {
    return std::ranges::count(other->operands, operand.buffer, &Operand::buffer);
  };
  return uses(kernel.stages[stage]) == 1 && std::none_of(kernel.stages.begin() + stage + 1, kernel.stages.end(), uses);
}

}  // namespace

std::map<int64_t, int64_t> overwritten_buffers(const Kernel& kernel) {
  std::map<int64_t, int64_t> overwritten;
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    const Stage& stage = *kernel.stages[i];
    if (!stage.is_map() || stage.outputs.stores.size() != 1) continue;
    const Operand& stored = stage.operands[stage.outputs.stores[0].operand];
    const auto old = std::ranges::find_if(stage.operands, [&](const Operand& loaded) {
      return loaded.is_local && !loaded.is_output && loaded.dtype == stored.dtype && loaded.offset_bytes == 0 &&
             loaded.stride_bytes == stored.stride_bytes && is_last_use(kernel, i, loaded);
    });
    if (stored.is_local && stored.offset_bytes == 0 && old != stage.operands.end())
      overwritten[stored.buffer] = old->buffer;
  }
  return overwritten;
}

int64_t KernelTiling::bytes_in_tile(const Kernel& kernel, const Buffer& buffer) const {
  return buffer.spec.size() / checked_product(kernel.tile_extents) * checked_product(tile) *
         bytes_of(buffer.spec.dtype);
}

KernelTiling tile_kernel(const Program& program, const Kernel& kernel, const Platform& platform, const Advice& advice) {
  if (!may_be_resident(kernel)) return {};
  const KernelModel model(program, kernel, platform);
  return model.describe(solve(model, advice));
}

}  // namespace tilefold
