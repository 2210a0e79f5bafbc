#include <atomic>

#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/tile_run.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

class FoldRunner final : public Runner {
 public:
  FoldRunner(FoldForm form, const StageCode& code, const Problem& problem, const Tiling& tiling,
             const Surroundings& surroundings)
      : stage_(problem.stage),
        form_(std::move(form)),
        code_(functions_of<FoldFunctions>(code)),
        schedule_(problem, tiling, form_, surroundings),
        threads_(surroundings.threads),
        is_split_(tiling.key.is_group) {}

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    std::atomic<uint64_t> all = 0;
    run_tiles(origin, mode, scratch, {}, [&](int64_t, uint64_t findings) { all |= findings; });
    return all;
  }

  void run_tiles(const Cursor& origin, RunMode mode, std::byte* scratch, std::span<const int64_t> chosen,
                 const Report& report) const override {
    const int64_t tiles = chosen.empty() ? schedule_.tile_count() : std::ssize(chosen);
    const auto tile_at = [&](int64_t i) { return chosen.empty() ? i : chosen[i]; };
    if (!is_split_) {
      return parallel_for(tiles, threads_, [&](int64_t i) {
        const TileRun run = tile_run(origin, tile_at(i));
        const States states = task_states(scratch);
        const uint64_t findings = findings_of([&] {
          run.fold_all(states);
          return run.finish(states, mode);
        });
        if (findings != 0) report(tile_at(i), findings);
      });
    }

    // Each task folds one subtree of one tile. The task that finishes a tile last merges its partial states. Each state
    // has a fixed place in the workspace, so the result does not depend on which task that is.
    const int64_t subtrees = schedule_.subtrees.chunk_count;
    const int64_t tile_bytes = schedule_.partials_capacity * schedule_.state_bytes;
    const std::shared_ptr<void> workspace = allocate(tiles * tile_bytes);
    WorkVector<Tally> tallies(tiles);
    parallel_for(tiles * subtrees, threads_, [&](int64_t task) {
      const int64_t i = task / subtrees;
      const TileRun run = tile_run(origin, tile_at(i));
      const States partials{static_cast<std::byte*>(workspace.get()) + i * tile_bytes, schedule_.partials_capacity};
      tallies[i].findings |= findings_of([&] {
        run.fold_subtree(task_states(scratch), task % subtrees, partials);
        return uint64_t{0};
      });
      if (++tallies[i].subtrees_done < subtrees) return;
      tallies[i].findings |= findings_of([&] {
        run.merge_levels(partials, 0, schedule_.subtree_merges);
        return run.finish(partials, mode);
      });
      if (tallies[i].findings != 0) report(tile_at(i), tallies[i].findings);
    });
  }

  int64_t scratch_bytes() const override {
    return schedule_.task_capacity * schedule_.state_bytes + schedule_.panel_bytes;
  }

  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    if (threads_ > 1 || is_split_ || form_.loop.is<FoldPacked>()) return false;
    tape.parts.push_back({stage_.get(), form_, std::bit_cast<FunctionAddresses>(*code_)});
    const States states{tape.add_memory(scratch_bytes()), schedule_.task_capacity};
    for (int64_t tile = 0; tile < schedule_.tile_count(); ++tile) {
      const TileRun run(schedule_, form_, *code_, origin, tile, &tape);
      run.fold_all(states);
      run.finish(states, mode);
    }
    return true;
  }

 private:
  struct Tally {
    std::atomic<int64_t> subtrees_done = 0;
    std::atomic<uint64_t> findings = 0;
  };

  TileRun tile_run(const Cursor& origin, int64_t tile) const { return {schedule_, form_, *code_, origin, tile}; }

  States task_states(std::byte* scratch) const {
    return {scratch != nullptr ? scratch : thread_scratch(scratch_bytes()), schedule_.task_capacity};
  }

  std::shared_ptr<const Stage> stage_;
  FoldForm form_;
  std::shared_ptr<const FoldFunctions> code_;
  Schedule schedule_;
  int64_t threads_;
  bool is_split_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const FoldForm& form, const StageCode& code, const Problem& problem,
                                    const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<FoldRunner>(form, code, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
