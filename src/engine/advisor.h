#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/cpu/plan/kernel_tiling.h"
#include "engine/settings.h"
#include "runtime/tuning_store.h"

namespace tilefold {

/// Tiles the parts of one plan, with what tuning has found for each.
class Advisor {
 public:
  /// A part that could be tiled in other ways.
  struct Decision {
    std::string key;
    std::vector<Choice> candidates;
  };

  /// Follows this machine's records.
  Advisor(Platform platform, const Settings& settings);
  /// For tuning: follows these records, and notes up to so many candidates for each part.
  Advisor(Platform platform, const Settings& settings, TuningRecords records, int64_t candidates);

  const Platform& platform() const { return platform_; }
  const std::vector<Decision>& decisions() const { return decisions_; }

  KernelTiling tile(const Program& program, const Kernel& kernel);
  Tiling tile(const Problem& problem);
  /// A stage within a tile of a resident kernel. That is tuned as a whole.
  Tiling tile_within(const Problem& problem, const KernelTiling& outer) const;

 private:
  template <class Plan>
  auto advised(const std::function<std::string()>& describe, const Plan& plan);

  Platform platform_;
  std::optional<int64_t> block_length_;
  std::shared_ptr<const TuningRecords> records_;
  int64_t candidates_ = 0;
  std::vector<Decision> decisions_;
};

}  // namespace tilefold
