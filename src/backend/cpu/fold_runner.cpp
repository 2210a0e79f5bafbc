#include <atomic>
#include <mutex>

#include "backend/cpu/code_cache.h"
#include "backend/cpu/runner.h"
#include "backend/cpu/tile_run.h"
#include "kernel/rescue.h"
#include "runtime/allocator.h"
#include "runtime/float_mode.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

/// A problem's code and loops. It runs all the tiles, or chosen ones.
class Folder {
 public:
  Folder(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : form_(choose_form(problem, tiling, host_target(), surroundings.reads_memory)),
        code_(code_for(*problem.stage, form_)),
        schedule_(problem, tiling, form_, surroundings),
        threads_(surroundings.threads),
        is_group_(tiling.key.is_group) {}

  /// Calls `report(tile, failed checks, whether its arithmetic left the range)` for each tile with a failed check.
  template <class Report>
  void run(const Cursor& origin, RunMode mode, std::byte* scratch, std::span<const int64_t> chosen,
           const Report& report) const {
    const int64_t tiles = chosen.empty() ? schedule_.tile_count() : std::ssize(chosen);
    const auto tile_at = [&](int64_t i) { return chosen.empty() ? i : chosen[i]; };
    if (!is_group_) {
      return parallel_for(tiles, threads_, [&](int64_t i) {
        const TileRun run = tile_run(origin, tile_at(i));
        const States states = task_states(scratch);
        run.fold_all(states);
        if (const uint64_t checks = run.finish(states, mode)) report(tile_at(i), checks, take_range_flags());
      });
    }

    // Whichever task is the last of a tile's merges the partial states. Their places are fixed, so it does not matter.
    const int64_t groups = schedule_.groups.chunk_count;
    const int64_t tile_bytes = schedule_.group_capacity * schedule_.state_bytes;
    const std::shared_ptr<void> workspace = allocate(tiles * tile_bytes);
    std::vector<Tally> tallies(tiles);
    parallel_for(tiles * groups, threads_, [&](int64_t task) {
      const int64_t i = task / groups;
      const TileRun run = tile_run(origin, tile_at(i));
      const States partials{static_cast<std::byte*>(workspace.get()) + i * tile_bytes, schedule_.group_capacity};
      run.fold_group(task_states(scratch), task % groups, partials);
      if (take_range_flags()) tallies[i].has_left_range = true;
      if (++tallies[i].groups_done < groups) return;
      run.merge_levels(partials, 0, schedule_.group_merges);
      if (const uint64_t checks = run.finish(partials, mode))
        report(tile_at(i), checks, take_range_flags() || tallies[i].has_left_range);
    });
  }

  int64_t scratch_bytes() const { return schedule_.task_capacity * schedule_.state_bytes; }

 private:
  struct Tally {
    std::atomic<int64_t> groups_done = 0;
    std::atomic<bool> has_left_range = false;
  };

  TileRun tile_run(const Cursor& origin, int64_t tile) const {
    // Earlier work on this thread must not be taken for the tile's.
    take_range_flags();
    return {schedule_, form_, code_->functions(), origin, tile};
  }

  States task_states(std::byte* scratch) const {
    return {scratch != nullptr ? scratch : thread_scratch(scratch_bytes()), schedule_.task_capacity};
  }

  Form form_;
  std::shared_ptr<const Code> code_;
  Schedule schedule_;
  int64_t threads_;
  bool is_group_;
};

class FoldRunner final : public Runner {
 public:
  FoldRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : folder_(problem, tiling, surroundings) {}

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    std::atomic<uint64_t> failed = 0;
    folder_.run(origin, mode, scratch, {}, [&](int64_t, uint64_t checks, bool) { failed |= checks; });
    return failed;
  }

  int64_t scratch_bytes() const override { return folder_.scratch_bytes(); }

 private:
  Folder folder_;
};

/// Runs a tile again if it has a doubtful statistic, and the processor's flags say that this is not merely the work of
/// a NaN or of zeros.
class RescuingRunner final : public Runner {
 public:
  RescuingRunner(Problem problem, const Problem& doubting, const Tiling& tiling, const Surroundings& surroundings)
      : problem_(std::move(problem)),
        tiling_(tiling),
        surroundings_(surroundings),
        folder_(doubting, tiling, surroundings),
        doubt_(uint64_t{1} << problem_.stage->outputs.checks.size()) {}
  ~RescuingRunner() override { delete rescue_.load(); }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    std::atomic<uint64_t> failed = 0;
    std::mutex mutex;
    std::vector<int64_t> again;
    folder_.run(origin, mode, scratch, {}, [&](int64_t tile, uint64_t checks, bool has_left_range) {
      if ((checks & doubt_) != 0 && has_left_range) {
        const std::scoped_lock guard(mutex);
        again.push_back(tile);
      } else if (checks != doubt_) {
        failed |= checks & ~doubt_;
      }
    });
    if (again.empty()) return failed;
    const std::shared_ptr<void> larger = scratch != nullptr ? allocate(rescue().scratch_bytes()) : nullptr;
    rescue().run(origin, mode, static_cast<std::byte*>(larger.get()), again,
                 [&](int64_t, uint64_t checks, bool) { failed |= checks; });
    return failed;
  }

  int64_t scratch_bytes() const override { return folder_.scratch_bytes(); }

 private:
  /// Compiled when first needed. A lock here might be left held by a fork.
  const Folder& rescue() const {
    if (const Folder* known = rescue_) return *known;
    auto made = std::make_unique<const Folder>(rescued(problem_), tiling_, surroundings_);
    const Folder* earlier = nullptr;
    return rescue_.compare_exchange_strong(earlier, made.get()) ? *made.release() : *earlier;
  }

  Problem problem_;
  Tiling tiling_;
  Surroundings surroundings_;
  Folder folder_;
  uint64_t doubt_;
  mutable std::atomic<const Folder*> rescue_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> fold_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  if (const std::optional<Problem> doubting = with_doubt_check(problem))
    return std::make_unique<RescuingRunner>(problem, *doubting, tiling, surroundings);
  return std::make_unique<FoldRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
