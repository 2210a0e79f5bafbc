#include "backend/cpu/cpu.h"

#include <algorithm>
#include <map>
#include <set>

#include "backend/cpu/runner.h"
#include "backend/cpu/target.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"
#include "support/arithmetic.h"
#include "tiling/cpu_costs.h"

namespace tilefold::cpu {
namespace {

/// Outputs this large would only push out of the last cache what might be read again.
constexpr int64_t kLeastStreamedBytes = int64_t{16} << 20;

std::unique_ptr<Runner> runner_for(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  if (problem.stage->is_scan()) return scan_runner(problem, tiling, surroundings);
  return (problem.stage->is_map() ? map_runner : fold_runner)(problem, tiling, surroundings);
}

bool has_large_outputs(const Stage& stage) {
  return std::ranges::all_of(stage.outputs.stores, [&](const Store& store) {
    return stage.bytes_of_operand(store.operand) >= kLeastStreamedBytes;
  });
}

Cursor origin_of(const Stage& stage, const Frame& frame) {
  Cursor origin(std::ssize(stage.operands));
  origin[Cursor::Scalars] = reinterpret_cast<intptr_t>(frame.scalars);
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    origin[Cursor::Addresses + i] = frame.address_of(stage.operands[i]);
  return origin;
}

class WholeStage final : public Executable {
 public:
  WholeStage(const Problem& problem, const Tiling& tiling, int64_t most_threads)
      : stage_(problem.stage),
        runner_(runner_for(problem, tiling,
                           {std::min(tiling.data.used_core_num, most_threads), {}, has_large_outputs(*stage_)})) {}

  void run(const Frame& frame) const override {
    stage_->report(runner_->run(origin_of(*stage_, frame), frame.mode, nullptr));
  }

 private:
  std::shared_ptr<const Stage> stage_;
  std::unique_ptr<Runner> runner_;
};

class ResidentKernel final : public Executable {
 public:
  ResidentKernel(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                 const KernelTiling& tiling, const Resources& resources)
      : extents_(kernel.tile_extents), tiling_(tiling), threads_(std::min(tiling.cores, resources.threads)) {
    Dims last_tile = tiling.tile;
    if (!last_tile.empty()) last_tile[tiling.cut] = (extents_[tiling.cut] - 1) % tiling.tile[tiling.cut] + 1;
    std::map<int64_t, int64_t> local_places;
    int64_t most_scratch_bytes = 0;
    for (size_t i = 0; i < problems.size(); ++i) {
      const Stage& stage = *problems[i].stage;
      Step& step = steps_.emplace_back(Step{problems[i].stage});
      for (const Operand& operand : stage.operands) {
        if (operand.is_local && local_places.emplace(operand.buffer, local_bytes_).second) {
          // The extra lines keep buffers of equal size from sharing the sets of the cache.
          local_bytes_ += ceil_align(tiling.bytes_in_tile(kernel, program.buffers[operand.buffer]), kCacheLineBytes) +
                          5 * kCacheLineBytes;
        }
        step.local_offsets.push_back(operand.is_local
                                         ? local_places[operand.buffer] +
                                               within_tile(stage, operand, tiling.tile, operand.offset_bytes)
                                         : 0);
      }
      const auto runner = [&](const Dims& extents) {
        const Problem part = restricted(problems[i], tiling.tile, extents);
        auto made = runner_for(part, tile_for_cpu(part, one_core(resources.platform), {resources.block_length}),
                               surroundings_of(kernel, i));
        most_scratch_bytes = std::max(most_scratch_bytes, made->scratch_bytes());
        return made;
      };
      step.whole = runner(tiling.tile);
      if (last_tile != tiling.tile) step.ragged = runner(last_tile);
    }
    scratch_bytes_ = local_bytes_ + most_scratch_bytes;
  }

  void run(const Frame& frame) const override {
    const int64_t tiles = tiling_.tile_count;
    const int64_t tiles_per_task = ceil_div(tiles, threads_ * kMostTasksPerCore);
    parallel_for(ceil_div(tiles, tiles_per_task), threads_, [&](int64_t task) {
      std::byte* const scratch = thread_scratch(scratch_bytes_);
      for (int64_t tile = task * tiles_per_task; tile < std::min((task + 1) * tiles_per_task, tiles); ++tile)
        run_tile(frame, tile, scratch);
      complete_streamed_stores();
    });
  }

 private:
  struct Step {
    std::shared_ptr<const Stage> stage;
    std::vector<int64_t> local_offsets = {};
    std::unique_ptr<Runner> whole = {};
    std::unique_ptr<Runner> ragged = {};  ///< For the last chunk of the axis that is cut, if that is shorter.
  };

  Surroundings surroundings_of(const Kernel& kernel, size_t index) const {
    const auto is_used_by = [&](int64_t buffer, size_t first, size_t end) {
      return std::any_of(kernel.stages.begin() + first, kernel.stages.begin() + end, [&](const auto& other) {
        return std::ranges::count(other->operands, buffer, &Operand::buffer) > 0;
      });
    };
    const Stage& stage = *kernel.stages[index];
    Surroundings surroundings{.streams_stores = has_large_outputs(stage)};
    for (const Operand& operand : stage.operands) {
      std::optional<int64_t>& next = surroundings.next_tile_bytes.emplace_back();
      if (operand.is_output && is_used_by(operand.buffer, index + 1, kernel.stages.size()))
        surroundings.streams_stores = false;
      if (!is_used_by(operand.buffer, 0, index)) continue;
      next = operand.is_local || extents_.empty()
                 ? 0
                 : operand.stride_bytes[stage.tile_axes[tiling_.cut]] * tiling_.tile[tiling_.cut];
    }
    return surroundings;
  }

  void run_tile(const Frame& frame, int64_t tile, std::byte* scratch) const {
    Dims first = extents_;
    for (int64_t axis = extents_.size(); axis-- > 0;) {
      const int64_t chunks = ceil_div(extents_[axis], tiling_.tile[axis]);
      first[axis] = tile % chunks * tiling_.tile[axis];
      tile /= chunks;
    }
    const bool is_ragged = !first.empty() && first[tiling_.cut] + tiling_.tile[tiling_.cut] > extents_[tiling_.cut];
    for (const Step& step : steps_) {
      const Stage& stage = *step.stage;
      Cursor origin = origin_of(stage, frame);
      for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
        const Operand& operand = stage.operands[i];
        int64_t& address = origin[Cursor::Addresses + i];
        for (int64_t axis = 0; axis < first.size(); ++axis)
          address += first[axis] * operand.stride_bytes[stage.tile_axes[axis]];
        if (operand.is_local) address = reinterpret_cast<intptr_t>(scratch) + step.local_offsets[i];
      }
      stage.report((is_ragged ? step.ragged : step.whole)->run(origin, frame.mode, scratch + local_bytes_));
    }
  }

  Dims extents_;
  KernelTiling tiling_;
  int64_t threads_;
  std::vector<Step> steps_;
  int64_t local_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Executable> prepare(const Problem& problem, const Tiling& tiling, int64_t most_threads) {
  return std::make_unique<WholeStage>(problem, tiling, most_threads);
}

std::unique_ptr<Executable> prepare(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                                    const KernelTiling& tiling, const Resources& resources) {
  return std::make_unique<ResidentKernel>(program, kernel, problems, tiling, resources);
}

}  // namespace tilefold::cpu
