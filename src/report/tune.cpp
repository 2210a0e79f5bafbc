#include "report/tune.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "backend/plan/advisor.h"
#include "backend/registry.h"
#include "engine/call.h"
#include "engine/devices.h"
#include "engine/plan_cache.h"
#include "graph/custom_definition.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr int64_t kMaxCandidates = 256;
constexpr int64_t kMaxSamples = 10'000;
/// A short call is repeated for this long, to make one sample.
constexpr double kMinSampleSeconds = 2e-3;
/// A smaller gain may be noise, and does not replace the solver's choice.
constexpr double kMinGain = 1.02;

/// Disturbances only ever add time, so the slowest quarter is dropped first.
double trimmed_median(std::vector<double> samples) {
  std::ranges::sort(samples);
  const size_t kept = samples.size() - samples.size() / 4;
  return (samples[(kept - 1) / 2] + samples[kept / 2]) / 2;
}

class Tuner {
 public:
  Tuner(const Graph& graph, const CallArguments& arguments, const TuneArgs& args)
      : graph_(graph),
        arguments_(arguments),
        args_(args),
        device_(device_of(arguments)),
        settings_(settings_for(device_)) {
    // A first run reports any error in the arguments, and allocates the results that all later runs store to.
    results_ = Call(plan_with({}), arguments).run();
    for (const Array& result : results_) addresses_.push_back(result.data);
  }

  TuneReport tune() {
    TuneReport report;
    // One decision can open others: once a kernel streams, each of its stages has a tiling to choose.
    for (std::vector<Advisor::Decision> open; !(open = undecided()).empty();) {
      span_ = (1 - done_) / static_cast<double>(open.size() + 1);
      report.trials.push_back(decide(open[0]));
      done_ += span_;
    }
    span_ = 1 - done_;
    const bool has_changed =
        std::ranges::any_of(report.trials, [](const TuneTrial& trial) { return trial.winner != 0; });
    std::vector<std::shared_ptr<const Plan>> plans = {plan_with({})};
    if (has_changed) plans.push_back(plan_with(chosen_));
    const std::vector<double> seconds = race(plans, done_, span_);
    report.untuned_seconds = seconds.front();
    report.tuned_seconds = seconds.back();
    return report;
  }

  const TuningRecords& chosen() const { return chosen_; }

 private:
  std::shared_ptr<const Plan> plan_with(const TuningRecords& records) const {
    Advisor advisor(records, 0);
    return std::make_shared<const Plan>(make_plan(graph_, arguments_, settings_, advisor));
  }

  std::vector<Advisor::Decision> undecided() const {
    Advisor advisor(chosen_, args_.candidates);
    const PlannedProgram planned(graph_, traced_binding(graph_, arguments_), arguments_, settings_, advisor);
    std::vector<Advisor::Decision> open = advisor.decisions();
    std::erase_if(open, [&](const Advisor::Decision& decision) { return chosen_.contains(decision.key); });
    return open;
  }

  /// The fastest of many candidates may just have been lucky, so it must also beat the solver's choice in a rematch.
  TuneTrial decide(const Advisor::Decision& decision) {
    std::vector<std::shared_ptr<const Plan>> plans;
    for (const Choice& candidate : decision.candidates) {
      chosen_[decision.key] = candidate;
      plans.push_back(plan_with(chosen_));
    }
    TuneTrial trial{decision.key, decision.candidates, race(plans, done_, 0.8 * span_)};
    const int64_t fastest = std::ranges::min_element(trial.seconds) - trial.seconds.begin();
    if (trial.seconds[fastest] * kMinGain < trial.seconds[0]) {
      const std::vector<double> again = race({plans[0], plans[fastest]}, done_ + 0.8 * span_, 0.2 * span_);
      if (again[1] * kMinGain < again[0]) trial.winner = fastest;
    }
    chosen_[decision.key] = decision.candidates[trial.winner];
    return trial;
  }

  double seconds_per_run(const Call& call, int64_t runs) const {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < runs; ++i) call.run(addresses_.data());
    if (!is_host(device_)) memory_of(device_).finish(device_.stream);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(runs);
  }

  /// Samples alternate between the plans, forwards and backwards, so that drift affects all of them equally.
  std::vector<double> race(const std::vector<std::shared_ptr<const Plan>>& plans, double from, double span) const {
    const int64_t count = std::ssize(plans);
    double warm_seconds = 0;
    for (const auto& plan : plans) {
      // A GPU's first run compiles.
      if (!is_host(device_)) seconds_per_run(Call(plan, arguments_), 1);
      warm_seconds = seconds_per_run(Call(plan, arguments_), 1);
    }
    const auto runs = static_cast<int64_t>(std::ceil(kMinSampleSeconds / std::max(warm_seconds, 1e-7)));

    std::vector<std::vector<double>> samples(count);
    for (int64_t turn = 0; turn < count * args_.samples; ++turn) {
      const int64_t index = turn / count % 2 == 0 ? turn % count : count - 1 - turn % count;
      const Call call(plans[index], arguments_);
      // Another plan has left other data in each core's cache.
      if (runs > 1) seconds_per_run(call, 1);
      samples[index].push_back(seconds_per_run(call, runs));
      if (args_.progress)
        args_.progress(from + span * static_cast<double>(turn + 1) / static_cast<double>(count * args_.samples));
    }
    std::vector<double> seconds(count);
    std::ranges::transform(samples, seconds.begin(), trimmed_median);
    return seconds;
  }

  const Graph& graph_;
  const CallArguments& arguments_;
  const TuneArgs& args_;
  Device device_;
  Settings settings_;
  std::vector<Array> results_;
  std::vector<void*> addresses_;
  TuningRecords chosen_;
  double done_ = 0;
  double span_ = 0;
};

}  // namespace

TuneReport tune(const Graph& graph, const CallArguments& arguments, const TuneArgs& args) {
  if (args.candidates < 1 || args.candidates > kMaxCandidates)
    fail<ValueError>("candidates is {}; expected 1 to {}", args.candidates, kMaxCandidates);
  if (args.samples < 1 || args.samples > kMaxSamples)
    fail<ValueError>("samples is {}; expected 1 to {}", args.samples, kMaxSamples);
  const Device device = device_of(arguments);
  const Settings settings = settings_for(device);
  if (!implementation_of(settings.backend).traits().is_tunable)
    throw ValueError("only the cpu back end, and the cuda back end on a card, can be tuned");
  if (settings.platform.is_gpu && is_host(device))
    throw ValueError("the arrays are on the host, so tuning would time their copies; move them to the GPU");
  for (const CustomDefinition* op : graph.custom_operations()) {
    if (op->args.side_effects)
      fail<ValueError>("{} has side effects, and tuning would run it many times", op->args.name);
  }
  const TuningStore store = TuningStore::from_environment();
  store.check_writable();

  Tuner tuner(graph, arguments, args);
  TuneReport report = tuner.tune();
  store.add(tuner.chosen());
  forget_plans();
  report.file = store.path();
  return report;
}

}  // namespace tilefold
