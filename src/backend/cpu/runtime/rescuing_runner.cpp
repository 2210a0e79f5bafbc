#include <algorithm>
#include <atomic>
#include <mutex>

#include "backend/cpu/plan/first_version.h"
#include "backend/cpu/runtime/runner.h"
#include "kernel/rescue.h"
#include "kernel/sampling.h"
#include "runtime/allocator.h"

namespace tilefold::cpu {
namespace {

/// A runner that is compiled when it is first needed. It has no lock, which a fork might leave held.
class LazyRunner {
 public:
  explicit LazyRunner(std::function<std::unique_ptr<Runner>()> make) : make_(std::move(make)) {}
  LazyRunner(const LazyRunner&) = delete;
  LazyRunner& operator=(const LazyRunner&) = delete;
  ~LazyRunner() { delete runner_.load(); }

  const Runner& get() const {
    if (const Runner* existing = runner_) return *existing;
    std::unique_ptr<Runner> made = make_();
    const Runner* earlier = nullptr;
    return runner_.compare_exchange_strong(earlier, made.get()) ? *made.release() : *earlier;
  }

 private:
  std::function<std::unique_ptr<Runner>()> make_;
  mutable std::atomic<const Runner*> runner_ = nullptr;
};

/// Runs up to three versions of a stage, each only on the tiles that the one before could not settle:
///
/// 1. The quickest. A tile is settled if the processor's flags say that its arithmetic stayed in range, and its
///    samples, if it takes any, say that its elements differ.
/// 2. The whole stage with a check for doubt. A tile is now also settled if none of its statistics is doubtful.
/// 3. The rescue.
class RescuingRunner final : public Runner {
 public:
  RescuingRunner(const Problem& problem, Hazard hazard, const Tiling& tiling, const Surroundings& surroundings)
      : stage_(problem.stage),
        alarms_(hazard == Hazard::Sum ? kOverflowed : kOverflowed | kUnderflowed),
        doubt_(uint64_t{1} << stage_->outputs.checks.size()),
        magnitudes_([=] { return plain_runner(magnitude_check(problem), tiling, surroundings); }),
        checking_([=] { return plain_runner(with_doubt_check(problem), tiling, surroundings); }),
        rescue_([=] { return plain_runner(rescued(problem), tiling, surroundings); }) {
    const bool checks = checks_from_the_start(*stage_, hazard);
    const bool takes_samples = is_sampled(*stage_);
    if (takes_samples || !checks) quickest_ = plain_runner(first_version(problem), tiling, surroundings);
    if (takes_samples) quickest_checks_ = {checks ? doubt_ : 0, checks ? doubt_ << 1 : doubt_};
    scratch_bytes_ = first().scratch_bytes();
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    Outcome outcome;
    if (mode == RunMode::StoreInPlace && overwrites_an_operand(origin)) {
      // There can be no second attempt, so the check comes first.
      if (!has_only_small_terms(origin, scratch))
        attempt(checking_.get(), {doubt_}, origin, RunMode::DryRun, scratch, outcome);
      const Runner& chosen = outcome.open_tiles.empty() ? first() : rescue_.get();
      return chosen.run(origin, mode, scratch_for(chosen, scratch).get());
    }
    if (quickest_) {
      attempt(*quickest_, quickest_checks_, origin, mode, scratch, outcome);
      if (outcome.open_tiles.empty()) return outcome.failed;
    }
    attempt(checking_.get(), {doubt_}, origin, mode, scratch, outcome);
    if (outcome.open_tiles.empty()) return outcome.failed;
    // It has no check for doubt, so it settles every tile.
    attempt(rescue_.get(), {doubt_}, origin, mode, scratch, outcome);
    return outcome.failed;
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

 private:
  /// The bits of the checks that a version adds to the stage. Each is 0 if the version lacks that check.
  struct Checks {
    uint64_t doubt = 0;
    uint64_t samples = 0;
  };

  struct Outcome {
    std::vector<int64_t> open_tiles;
    uint64_t failed = 0;  ///< The failed checks of the settled tiles.
  };

  const Runner& first() const { return quickest_ ? *quickest_ : checking_.get(); }

  /// Runs the open tiles, or at first all of them.
  void attempt(const Runner& runner, Checks checks, const Cursor& origin, RunMode mode, std::byte* scratch,
               Outcome& outcome) const {
    const std::vector<int64_t> chosen = std::exchange(outcome.open_tiles, {});
    std::mutex mutex;
    const auto report = [&](int64_t tile, uint64_t findings) {
      const bool may_be_spoilt = (findings & alarms_) != 0 && (findings & checks.doubt) == checks.doubt;
      const std::scoped_lock guard(mutex);
      if (may_be_spoilt || (findings & checks.samples) != 0) {
        outcome.open_tiles.push_back(tile);
      } else {
        outcome.failed |= findings;
      }
    };
    runner.run_tiles(origin, mode, scratch_for(runner, scratch).get(), chosen, std::cref(report));
  }

  /// The scratch that was lent is sized for the first version, and another may need more.
  std::shared_ptr<std::byte> scratch_for(const Runner& runner, std::byte* lent) const {
    if (lent == nullptr || runner.scratch_bytes() <= scratch_bytes_) return {std::shared_ptr<void>(), lent};
    return std::static_pointer_cast<std::byte>(allocate(runner.scratch_bytes()));
  }

  /// Whether the stage is a running sum that cannot overflow.
  bool has_only_small_terms(const Cursor& origin, std::byte* scratch) const {
    if (!stage_->has_scan() || alarms_ != kOverflowed) return false;
    const Runner& check = magnitudes_.get();
    return (check.run(origin, RunMode::DryRun, scratch_for(check, scratch).get()) & 1) == 0;
  }

  bool overwrites_an_operand(const Cursor& origin) const {
    if (stage_->has_folds()) return false;
    return std::ranges::any_of(stage_->outputs.stores, [&](const Store& store) {
      for (int64_t i = 0; i < std::ssize(stage_->operands); ++i) {
        if (!stage_->operands[i].is_output &&
            origin[Cursor::Addresses + i] == origin[Cursor::Addresses + store.operand])
          return true;
      }
      return false;
    });
  }

  std::shared_ptr<const Stage> stage_;
  uint64_t alarms_;
  uint64_t doubt_;
  std::unique_ptr<Runner> quickest_;  ///< Null if the first version is `checking_`.
  Checks quickest_checks_;
  LazyRunner magnitudes_;
  LazyRunner checking_;
  LazyRunner rescue_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Runner> runner_for(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  if (problem.stage->is<SortStage>()) return sort_runner(problem, tiling, surroundings);
  if (const std::optional<Hazard> hazard = hazard_of(*problem.stage))
    return std::make_unique<RescuingRunner>(problem, *hazard, tiling, surroundings);
  return plain_runner(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
