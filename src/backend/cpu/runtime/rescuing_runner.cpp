#include <algorithm>
#include <atomic>
#include <memory>

#include "backend/cpu/plan/first_version.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/tape.h"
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

  /// Null if there is no code for it.
  const Runner* get() const {
    if (const Runner* existing = runner_) return existing;
    std::unique_ptr<Runner> made = make_();
    const Runner* earlier = nullptr;
    return runner_.compare_exchange_strong(earlier, made.get()) ? made.release() : earlier;
  }

 private:
  std::function<std::unique_ptr<Runner>()> make_;
  mutable std::atomic<const Runner*> runner_ = nullptr;
};

/// Tiles that several threads add to, without a lock.
class TileList {
 public:
  TileList() = default;
  TileList(const TileList&) = delete;
  TileList& operator=(const TileList&) = delete;
  ~TileList() {
    for (Link* link = first_; link != nullptr;) WorkAllocator<Link>().deallocate(std::exchange(link, link->next), 1);
  }

  void add(int64_t tile) {
    Link* const link = std::construct_at(WorkAllocator<Link>().allocate(1), Link{tile, first_});
    while (!first_.compare_exchange_weak(link->next, link)) pause_briefly();
  }

  WorkVector<int64_t> tiles() const {
    WorkVector<int64_t> all;
    for (const Link* link = first_; link != nullptr; link = link->next) all.push_back(link->tile);
    std::ranges::sort(all);
    return all;
  }

 private:
  struct Link {
    int64_t tile;
    Link* next;
  };

  std::atomic<Link*> first_ = nullptr;
};

std::unique_ptr<Runner> or_without_code(std::unique_ptr<Runner> runner, const Problem& problem, const Tiling& tiling,
                                        const Surroundings& surroundings) {
  return runner ? std::move(runner) : surroundings.code->runner_without_code(problem, tiling, surroundings);
}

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
        rescue_([=] {
          return or_without_code(plain_runner(rescued(problem), tiling, surroundings), problem, tiling, surroundings);
        }) {
    const bool checks = checks_from_the_start(*stage_, hazard);
    const bool takes_samples = is_sampled(*stage_);
    if (takes_samples || !checks) quickest_ = plain_runner(first_version(problem), tiling, surroundings);
    if (takes_samples) quickest_checks_ = {checks ? doubt_ : 0, checks ? doubt_ << 1 : doubt_};
    if (first() != nullptr) scratch_bytes_ = first()->scratch_bytes();
  }

  /// Null if there is code for neither of the first two versions. Without the second, the rescue takes its tiles.
  const Runner* first() const { return quickest_ ? quickest_.get() : checking_.get(); }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const override {
    Outcome outcome;
    if (mode == RunMode::StoreInPlace && overwrites_an_operand(origin)) {
      // There can be no second attempt, so the check comes first.
      const Runner& chosen = needs_no_rescue(origin, scratch) ? *first() : *rescue_.get();
      return chosen.run(origin, mode, scratch_for(chosen, scratch).get());
    }
    if (quickest_) {
      attempt(*quickest_, quickest_checks_, origin, mode, scratch, outcome);
      if (outcome.open_tiles.empty()) return outcome.failed;
    }
    if (const Runner* const checking = checking_.get()) {
      attempt(*checking, {doubt_}, origin, mode, scratch, outcome);
      if (outcome.open_tiles.empty()) return outcome.failed;
    }
    // It has no check for doubt, so it settles every tile.
    attempt(*rescue_.get(), {doubt_}, origin, mode, scratch, outcome);
    return outcome.failed;
  }

  void compile_ahead(Ahead what) const override {
    if (is_running_sum()) magnitudes_.get();
    checking_.get();
    if (what == Ahead::ChecksAndRescues) rescue_.get();
  }

  /// The second version has findings whenever a rescue may be needed, without a look at the processor's flags.
  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    const Runner* const checking = checking_.get();
    return checking != nullptr && checking->record(origin, mode, tape);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

 private:
  /// The bits of the checks that a version adds to the stage. Each is 0 if the version lacks that check.
  struct Checks {
    uint64_t doubt = 0;
    uint64_t samples = 0;
  };

  struct Outcome {
    WorkVector<int64_t> open_tiles;
    uint64_t failed = 0;  ///< The failed checks of the settled tiles.
  };

  /// Runs the open tiles, or at first all of them.
  void attempt(const Runner& runner, Checks checks, const Cursor& origin, RunMode mode, std::byte* scratch,
               Outcome& outcome) const {
    TileList open;
    std::atomic<uint64_t> failed = outcome.failed;
    const auto report = [&](int64_t tile, uint64_t findings) {
      const bool may_be_spoilt = (findings & alarms_) != 0 && (findings & checks.doubt) == checks.doubt;
      if (may_be_spoilt || (findings & checks.samples) != 0) {
        open.add(tile);
      } else {
        failed |= findings;
      }
    };
    runner.run_tiles(origin, mode, scratch_for(runner, scratch).get(), outcome.open_tiles, std::cref(report));
    outcome = {open.tiles(), failed};
  }

  /// The scratch that was lent is sized for the first version, and another may need more.
  std::shared_ptr<std::byte> scratch_for(const Runner& runner, std::byte* lent) const {
    if (lent == nullptr || runner.scratch_bytes() <= scratch_bytes_) return {std::shared_ptr<void>(), lent};
    return std::static_pointer_cast<std::byte>(allocate(runner.scratch_bytes()));
  }

  bool is_running_sum() const { return stage_->has_scan() && alarms_ == kOverflowed; }

  /// Asks with dry runs, so nothing is stored. For a running sum, it is enough that all its terms are small.
  bool needs_no_rescue(const Cursor& origin, std::byte* scratch) const {
    const Runner* const magnitudes = is_running_sum() ? magnitudes_.get() : nullptr;
    if (magnitudes != nullptr &&
        (magnitudes->run(origin, RunMode::DryRun, scratch_for(*magnitudes, scratch).get()) & 1) == 0)
      return true;
    const Runner* const checking = checking_.get();
    if (checking == nullptr) return false;
    Outcome outcome;
    attempt(*checking, {doubt_}, origin, RunMode::DryRun, scratch, outcome);
    return outcome.open_tiles.empty();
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
  if (problem.stage->is<SortStage>()) return surroundings.code->runner_without_code(problem, tiling, surroundings);
  const std::optional<Hazard> hazard = hazard_of(*problem.stage);
  if (!hazard) return or_without_code(plain_runner(problem, tiling, surroundings), problem, tiling, surroundings);
  auto rescuing = std::make_unique<RescuingRunner>(problem, *hazard, tiling, surroundings);
  return or_without_code(rescuing->first() != nullptr ? std::move(rescuing) : nullptr, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
