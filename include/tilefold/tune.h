#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tilefold {

struct TuneArgs {
  int64_t candidates = 8;  ///< For each kernel, the solver's own choice among them.
  int64_t samples = 15;    ///< Of each candidate.
  /// Is told the part that is done, from 0 to 1. If it throws, tuning stops and stores nothing.
  std::function<void(double)> progress = {};
};

/// The candidates for one kernel, or for one stage of a streaming kernel. The first is the solver's choice.
struct TuneTrial {
  std::string problem;
  std::vector<std::vector<int64_t>> candidates;  ///< The solver's variables, by slot.
  std::vector<double> seconds;                   ///< Of the whole call.
  int64_t winner = 0;
};

struct TuneReport {
  std::vector<TuneTrial> trials;
  /// From samples that had no say in the choice.
  double untuned_seconds = 0;
  double tuned_seconds = 0;
  std::string file;
};

}  // namespace tilefold
