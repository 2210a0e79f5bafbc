#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>

#include "backend/cpu/cpu.h"
#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/paired_maps.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/tape.h"
#include "backend/cpu/target.h"
#include "backend/custom/check.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"
#include "support/arithmetic.h"

namespace tilefold::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// Work that is over sooner than this gains nothing from waking a thread. From `benchmarks/custom.py`.
constexpr std::chrono::microseconds kMinSharedTime{60};

/// Runs all the stages of a kernel on one tile before the next tile. Local buffers lie in each thread's scratch.
class ResidentKernel final : public TapedExecutable {
 public:
  ResidentKernel(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                 const KernelTiling& tiling, const Resources& resources)
      : extents_(kernel.tile_extents),
        tiling_(tiling),
        threads_(std::min(tiling.cores, resources.threads)),
        calls_bodies_(kernel.first_custom() != nullptr) {
    const std::map<int64_t, int64_t> overwritten = overwritten_buffers(kernel);
    std::map<int64_t, int64_t> offsets;
    int64_t max_scratch_bytes = 0;
    for (size_t i = 0; i < problems.size(); ++i) {
      TileStep& step = steps_.emplace_back(TileStep{problems[i].stage});
      for (const Operand& operand : step.stage->operands) {
        if (const auto old = overwritten.find(operand.buffer); operand.is_output && old != overwritten.end()) {
          offsets[operand.buffer] = offsets.at(old->second);
          step.is_in_place = true;
        } else if (operand.is_local && offsets.emplace(operand.buffer, local_bytes_).second) {
          // The extra lines keep buffers of equal size from mapping to the same sets of the cache.
          local_bytes_ += ceil_align(tiling.bytes_in_tile(kernel, program.buffers[operand.buffer]), kCacheLineBytes) +
                          5 * kCacheLineBytes;
        }
        step.operands.push_back(in_tile(*step.stage, operand, operand.is_local ? offsets[operand.buffer] : 0));
      }
      if (step.stage->is<CustomStage>()) {
        expect_host_body(*step.stage);
        step.check = std::make_unique<SampleCheck>(*step.stage);
      } else {
        add_runners(problems[i], surroundings_of(kernel, i, resources), resources, step);
        for (const Runner* runner : {step.whole.get(), step.ragged.get()})
          max_scratch_bytes = std::max(max_scratch_bytes, runner != nullptr ? runner->scratch_bytes() : 0);
      }
    }
    scratch_bytes_ = local_bytes_ + max_scratch_bytes;
    pair_last_stage(kernel, resources);
  }

  void run(const Frame& frame) const override {
    if (!calls_bodies_)
      return for_each_task(threads_, [&](Tiles tiles) { run_tiles(frame, tiles, thread_scratch(scratch_bytes_), {}); });

    const DefaultFloatMode float_mode;
    std::exception_ptr sample_error;
    for (const TileStep& step : steps_) {
      if (step.check && !sample_error)
        sample_error = step.check->run([&](const Sample& sample) { collect(step, frame, sample); });
    }
    // The planner cannot know what a custom body costs, so the last run's time decides whether to use several threads.
    std::atomic<Clock::rep> busy = 0;
    for_each_task(Clock::duration(last_busy_) < kMinSharedTime ? 1 : threads_, [&](Tiles tiles) {
      const std::shared_ptr<void> scratch = lend_scratch(scratch_bytes_);
      const Clock::time_point start = Clock::now();
      run_tiles(frame, tiles, static_cast<std::byte*>(scratch.get()), scratch);
      busy += (Clock::now() - start).count();
    });
    last_busy_ = busy.load();
    if (sample_error) std::rethrow_exception(sample_error);
  }

  void compile_ahead(Ahead what) const override {
    for (const TileStep& step : steps_) {
      for (const Runner* runner : {step.whole.get(), step.ragged.get()}) {
        if (runner != nullptr) runner->compile_ahead(what);
      }
    }
  }

  bool record(const Frame& frame, Tape& tape) const override {
    if (threads_ > 1 || calls_bodies_) return false;
    std::byte* const scratch = tape.add_memory(local_bytes_);
    for (int64_t tile = 0; tile < tiling_.tile_count; ++tile) {
      const Dims first = first_point_of(tile);
      for (const TileStep& step : steps_) {
        const Cursor origin = origin_in_tile(step, frame, first, scratch);
        if (!runner_at(step, first).record(origin, mode_of(step, frame), tape)) return false;
      }
    }
    return true;
  }

 private:
  struct TileStep {
    std::shared_ptr<const Stage> stage;
    std::vector<Operand> operands = {};  ///< A local one lies in the scratch.
    bool is_in_place = false;
    std::unique_ptr<Runner> whole = {};
    std::unique_ptr<Runner> ragged = {};      ///< For the last chunk of the axis that is cut, if that is shorter.
    std::unique_ptr<SampleCheck> check = {};  ///< For a custom stage, which has no runners.
  };
  struct Pair {
    PairedMaps maps;
    std::unique_ptr<Runner> runner;
  };
  struct Tiles {
    int64_t first;
    int64_t end;
  };

  Operand in_tile(const Stage& stage, const Operand& operand, int64_t offset) const {
    Operand moved = operand;
    moved.offset_bytes = offset + within_tile(stage, operand, tiling_.tile, operand.offset_bytes);
    for (int64_t axis = 0; axis < stage.shape.size(); ++axis)
      moved.stride_bytes[axis] = within_tile(stage, operand, tiling_.tile, operand.stride_bytes[axis]);
    return moved;
  }

  void add_runners(const Problem& problem, const Surroundings& surroundings, const Resources& resources,
                   TileStep& step) const {
    const auto runner = [&](const Dims& extents) {
      const Problem part = restricted(problem, tiling_.tile, extents);
      return runner_for(part, tile_for_cpu(part, one_core(resources.platform), {resources.block_length}), surroundings);
    };
    Dims last_tile = tiling_.tile;
    if (!last_tile.empty()) last_tile[tiling_.cut] = (extents_[tiling_.cut] - 1) % tiling_.tile[tiling_.cut] + 1;
    step.whole = runner(tiling_.tile);
    if (last_tile != tiling_.tile) step.ragged = runner(last_tile);
  }

  Surroundings surroundings_of(const Kernel& kernel, size_t index, const Resources& resources) const {
    const auto is_used_by = [&](int64_t buffer, size_t first, size_t end) {
      return std::any_of(kernel.stages.begin() + first, kernel.stages.begin() + end, [&](const auto& other) {
        return std::ranges::count(other->operands, buffer, &Operand::buffer) > 0;
      });
    };
    const Stage& stage = *kernel.stages[index];
    Surroundings surroundings{.code = resources.code,
                              .streams_stores = has_large_outputs(stage),
                              .has_far_outputs = has_far_outputs(stage, resources.platform)};
    // Otherwise the next tile would push this one out of the cache.
    const bool has_room_for_next = tiling_.local_bytes <= resources.platform.local_bytes / 2;
    for (const Operand& operand : stage.operands) {
      std::optional<int64_t>& next = surroundings.next_tile_bytes.emplace_back();
      if (operand.is_output && is_used_by(operand.buffer, index + 1, kernel.stages.size()))
        surroundings.streams_stores = false;
      if (!is_used_by(operand.buffer, 0, index) || (!has_room_for_next && !operand.is_local)) continue;
      next = operand.is_local || extents_.empty()
                 ? 0
                 : operand.stride_bytes[stage.tile_axes[tiling_.cut]] * tiling_.tile[tiling_.cut];
    }
    return surroundings;
  }

  void pair_last_stage(const Kernel& kernel, const Resources& resources) {
    std::optional<PairedMaps> maps = paired_maps(kernel, tiling_);
    if (!maps) return;
    const Surroundings of_costly = surroundings_of(kernel, maps->costly, resources);
    const Surroundings of_last = surroundings_of(kernel, kernel.stages.size() - 1, resources);
    Surroundings both{.code = resources.code, .streams_stores = true};
    for (const auto& [is_of_last, operand] : maps->origins)
      both.next_tile_bytes.push_back((is_of_last ? of_last : of_costly).next_tile_bytes[operand]);
    const Problem part = restricted(problem_of(maps->stage, {}), tiling_.tile, tiling_.tile);
    if (transposition_of(part)) return;
    pair_ = {std::move(*maps), runner_for(part, tile_for_cpu(part, one_core(resources.platform), {}), both)};
  }

  template <class Task>
  void for_each_task(int64_t threads, const Task& task) const {
    const int64_t tiles = tiling_.tile_count;
    const int64_t tiles_per_task = ceil_div(tiles, threads * (calls_bodies_ ? kMaxBodyTasksPerCore : kMaxTasksPerCore));
    parallel_for(ceil_div(tiles, tiles_per_task), threads,
                 [&](int64_t i) { task(Tiles{i * tiles_per_task, std::min((i + 1) * tiles_per_task, tiles)}); });
  }

  void run_tiles(const Frame& frame, Tiles tiles, std::byte* scratch, const std::shared_ptr<void>& owner) const {
    // The tile whose last stage is left for the next one to run.
    std::optional<Dims> waiting;
    for (int64_t tile = tiles.first; tile < tiles.end; ++tile) {
      poll_caller();
      const Dims first = first_point_of(tile);
      const bool may_wait = pair_ && frame.mode == RunMode::Store && tile + 1 < tiles.end && !is_ragged(first) &&
                            !is_ragged(first_point_of(tile + 1));
      for (size_t i = 0; i + (may_wait ? 1 : 0) < steps_.size(); ++i) {
        if (waiting && pair_ && i == pair_->maps.costly) {
          run_pair(*pair_, frame, first, *waiting, scratch);
        } else {
          run_step(steps_[i], frame, first, scratch, owner);
        }
      }
      waiting = may_wait ? std::optional(first) : std::nullopt;
    }
    complete_streamed_stores();
  }

  void run_pair(const Pair& pair, const Frame& frame, const Dims& first, const Dims& first_before,
                std::byte* scratch) const {
    const Cursor of_costly = origin_in_tile(steps_[pair.maps.costly], frame, first, scratch);
    const Cursor of_last = origin_in_tile(steps_.back(), frame, first_before, scratch);
    Cursor origin = origin_of(*pair.maps.stage, frame);
    for (int64_t field = Cursor::Addresses; const auto& [is_of_last, operand] : pair.maps.origins)
      origin[field++] = (is_of_last ? of_last : of_costly)[Cursor::Addresses + operand];
    pair.runner->run(origin, RunMode::Store, scratch + local_bytes_);
  }

  void run_step(const TileStep& step, const Frame& frame, const Dims& first, std::byte* scratch,
                const std::shared_ptr<void>& owner) const {
    step.whole ? run_stage(step, frame, first, scratch) : body_part(step, frame, first, owner).run();
  }

  Dims first_point_of(int64_t tile) const {
    Dims first = extents_;
    for (int64_t axis = extents_.size(); axis-- > 0;) {
      const int64_t chunks = ceil_div(extents_[axis], tiling_.tile[axis]);
      first[axis] = tile % chunks * tiling_.tile[axis];
      tile /= chunks;
    }
    return first;
  }

  bool is_ragged(const Dims& first) const {
    return !first.empty() && first[tiling_.cut] + tiling_.tile[tiling_.cut] > extents_[tiling_.cut];
  }

  static Cursor origin_in_tile(const TileStep& step, const Frame& frame, const Dims& first, std::byte* scratch) {
    const Stage& stage = *step.stage;
    Cursor origin = origin_of(stage, frame);
    for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
      const Operand& operand = step.operands[i];
      int64_t& address = origin[Cursor::Addresses + i];
      for (int64_t axis = 0; axis < first.size(); ++axis)
        address += first[axis] * operand.stride_bytes[stage.tile_axes[axis]];
      if (operand.is_local) address = reinterpret_cast<intptr_t>(scratch) + operand.offset_bytes;
    }
    return origin;
  }

  const Runner& runner_at(const TileStep& step, const Dims& first) const {
    return *(is_ragged(first) ? step.ragged : step.whole);
  }

  static RunMode mode_of(const TileStep& step, const Frame& frame) {
    return step.is_in_place && frame.mode == RunMode::Store ? RunMode::StoreInPlace : frame.mode;
  }

  void run_stage(const TileStep& step, const Frame& frame, const Dims& first, std::byte* scratch) const {
    const Cursor origin = origin_in_tile(step, frame, first, scratch);
    step.stage->report(runner_at(step, first).run(origin, mode_of(step, frame), scratch + local_bytes_));
  }

  /// A body's inputs exist only a tile at a time, so this runs the earlier stages on each tile that the sample
  /// overlaps.
  void collect(const TileStep& body, const Frame& frame, const Sample& sample) const {
    const std::shared_ptr<void> scratch = lend_scratch(scratch_bytes_);
    for (int64_t tile = 0; tile < tiling_.tile_count; ++tile) {
      poll_caller();
      const Dims first = first_point_of(tile);
      Dims in_stage(std::vector<int64_t>(body.stage->shape.size()));
      bool is_wanted = true;
      for (int64_t axis = 0; axis < first.size(); ++axis) {
        in_stage[body.stage->tile_axes[axis]] = first[axis];
        is_wanted = is_wanted && sample.overlaps(body.stage->tile_axes[axis], first[axis], tiling_.tile[axis]);
      }
      if (!is_wanted) continue;
      for (const TileStep& step : std::span(steps_.data(), &body))
        run_step(step, frame, first, static_cast<std::byte*>(scratch.get()), scratch);
      complete_streamed_stores();
      sample.collect(body_part(body, frame, first, scratch), in_stage);
    }
  }

  BodyPart body_part(const TileStep& step, const Frame& frame, const Dims& first,
                     const std::shared_ptr<void>& scratch) const {
    const Stage& stage = *step.stage;
    BodyPart part = BodyPart::whole(stage, frame);
    for (int64_t axis = 0; axis < first.size(); ++axis)
      part.narrow(stage.tile_axes[axis], first[axis], std::min(tiling_.tile[axis], extents_[axis] - first[axis]));
    for (size_t i = 0; i < part.arguments.size(); ++i) {
      const auto [kind, index] = stage.as<CustomStage>()->sources[i];
      if (kind != Source::Kind::Operand || !step.operands[index].is_local) continue;
      const Operand& operand = step.operands[index];
      part.arguments[i] = {static_cast<std::byte*>(scratch.get()) + operand.offset_bytes, operand.stride_bytes,
                           scratch};
    }
    return part;
  }

  Dims extents_;
  KernelTiling tiling_;
  int64_t threads_;
  bool calls_bodies_;
  std::vector<TileStep> steps_;
  std::optional<Pair> pair_;
  int64_t local_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  mutable std::atomic<Clock::rep> last_busy_ = Clock::duration::max().count();  ///< The sum over all threads.
};

}  // namespace

std::unique_ptr<Executable> prepare(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                                    const KernelTiling& tiling, const Resources& resources) {
  return std::make_unique<ResidentKernel>(program, kernel, problems, tiling, resources);
}

}  // namespace tilefold::cpu
