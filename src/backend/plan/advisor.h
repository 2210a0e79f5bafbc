// Connects planners to tuning. A planner asks the Advisor to run each search of the solver, and the Advisor passes in
// what `tune` once found for the same problem. A record is one line of the tuning file, such as
//
//   2 cores of 1048576 bytes: sum of (1500, 700) along (1,), weight 0, on float32 (2800, 4), ...<tab>7 1 1
//
// While `tune` runs, the Advisor also collects the alternatives of each search, so that they can be timed.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/plan/choice.h"
#include "kernel/program.h"
#include "runtime/tuning_store.h"
#include "tilefold/platform.h"

namespace tilefold {

class Advisor {
 public:
  /// A stage or a kernel that has several possible tilings.
  struct Decision {
    std::string key;
    std::vector<Choice> candidates;
  };

  /// Follows this machine's tuning file.
  Advisor();
  /// For tuning: follows `records`, and collects up to `candidates` alternatives for each decision.
  Advisor(TuningRecords records, int64_t candidates);

  const std::vector<Decision>& decisions() const { return decisions_; }

  /// Returns `search(advice)`, a tiling that has a `solution`. `part` is the Stage or the Kernel that is tiled.
  template <class Part, class Search>
  auto tile(const Part& part, const Platform& platform, std::optional<int64_t> block_length, const Search& search) {
    Advice advice{.block_length = block_length, .candidates = candidates_};
    if (records_->empty() && candidates_ == 0) return search(advice);
    const std::string key = key_of(text_of(part), platform);
    if (const auto found = records_->find(key); found != records_->end()) advice.choice = found->second;
    auto tiling = search(advice);
    if (tiling.solution.candidates.size() > 1) decisions_.push_back({key, tiling.solution.candidates});
    return tiling;
  }

 private:
  /// Mentions only the rough cost of the IR, so that a record survives changes to how operations are lowered.
  static std::string text_of(const Stage& stage);
  static std::string text_of(const Kernel& kernel);
  static std::string key_of(const std::string& text, const Platform& platform);

  std::shared_ptr<const TuningRecords> records_;
  int64_t candidates_ = 0;
  std::vector<Decision> decisions_;
};

}  // namespace tilefold
