#include "backend/cpu/ahead/survey.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <random>

#include "backend/cpu/program_plan.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/plan/advisor.h"
#include "platform/host.h"

namespace tilefold::cpu {
namespace {

/// The draw ends once so many plans in a row have needed nothing new, or after so many in all.
constexpr int64_t kQuietDraws = 1500;
constexpr int64_t kMaxDraws = 20'000;
constexpr int64_t kMaxElements = int64_t{1} << 34;

/// Notes what runners ask for. They are never run.
class Collector final : public CodeSource {
 public:
  explicit Collector(const Target& target) : target_(target) {}

  const Target& target() const override { return target_; }
  bool specialises() const override { return has_small_extents_of_example; }

  StageCode find(const Stage& stage, const LoopForm& form) const override {
    if (const std::string key = key_of(stage, form); !kernels.contains(key))
      kernels.emplace(key, NeededKernel{stage, form});
    return std::make_shared<const StageFunctions>(functions_at({}, form));
  }

  std::unique_ptr<Runner> runner_without_code(const Problem& problem, const Tiling& tiling,
                                              const Surroundings& surroundings) const override {
    return sort_runner(problem, tiling, surroundings);
  }

  bool has_small_extents_of_example = true;
  mutable std::map<std::string, NeededKernel> kernels;

 private:
  const Target& target_;
};

/// The axes of all the inputs, end to end.
using AllExtents = std::vector<int64_t>;
/// Places among those, whose extents must be equal.
using TiedAxes = std::vector<size_t>;

class Surveyor {
 public:
  Surveyor(const Graph& graph, const Binding& example, const Target& target)
      : graph_(graph), example_(example), collector_(target) {
    for (const Spec& input : example.inputs()) extents_.insert(extents_.end(), input.shape.begin(), input.shape.end());
    std::map<int64_t, TiedAxes> by_extent;
    for (size_t i = 0; i < extents_.size(); ++i) by_extent[extents_[i]].push_back(i);
    for (const auto& [extent, axes] : by_extent) untie(axes);
  }

  std::map<std::string, NeededKernel> run(Coverage coverage) && {
    for (int64_t draws = 0, quiet = 0; quiet < kQuietDraws && draws < kMaxDraws; ++draws) {
      const size_t known = collector_.kernels.size();
      constexpr int64_t kDrawsOfExample = 32;
      collector_.has_small_extents_of_example = draws < kDrawsOfExample || coverage == Coverage::Usual || below(4) == 0;
      const std::optional<Binding> binding = bound(draws < kDrawsOfExample ? extents_ : drawn_extents());
      if (!binding) continue;
      plan(*binding, draws < kDrawsOfExample && coverage == Coverage::Whole ? Ahead::ChecksAndRescues : Ahead::Checks);
      quiet = collector_.kernels.size() == known ? quiet + 1 : 0;
    }
    return std::move(collector_.kernels);
  }

 private:
  std::optional<Binding> bound(const AllExtents& extents) const try {
    std::vector<Spec> inputs;
    for (auto next = extents.begin(); const Spec& input : example_.inputs()) {
      if (inputs.emplace_back(input.dtype, std::span(next, input.rank())).size() > kMaxElements) return std::nullopt;
      next += input.rank();
    }
    Binding binding(std::move(inputs), example_.scalars());
    return binding.extend(graph_) ? std::optional(std::move(binding)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }

  bool may_change(const TiedAxes& axes) const {
    AllExtents changed = extents_;
    for (const size_t axis : axes) changed[axis] = std::max<int64_t>(6 * changed[axis], 6);
    return bound(changed).has_value();
  }

  /// Splits axes that are equal in the example into the smallest sets that can change by themselves. An extent of 1
  /// can always stay behind and broadcast, so for that the largest sets are meant.
  void untie(TiedAxes axes) {
    constexpr size_t kMaxUntiedAxes = 10;
    if (axes.size() > kMaxUntiedAxes) return open_.push_back(axes);
    std::vector<unsigned> subsets((1U << axes.size()) - 1);
    std::iota(subsets.begin(), subsets.end(), 1);
    std::ranges::stable_sort(subsets, {}, std::popcount<unsigned>);
    if (extents_[axes[0]] == 1) std::ranges::reverse(subsets);
    for (unsigned taken = 0; const unsigned subset : subsets) {
      TiedAxes chosen;
      for (size_t i = 0; i < axes.size(); ++i) {
        if ((subset >> i & 1) != 0) chosen.push_back(axes[i]);
      }
      if ((subset & taken) != 0 || !may_change(chosen)) continue;
      taken |= subset;
      open_.push_back(std::move(chosen));
    }
  }

  /// The standard's distributions differ between libraries, and its engines do not.
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  /// Forms change at small extents, and around powers of two.
  int64_t drawn_extent(int64_t example) {
    switch (below(8)) {
      case 0: return example;
      case 1: return below(5);
      case 2:
      case 3: return 1 + below(int64_t{8} << below(5));
      case 4:
      case 5: return (int64_t{2} << below(14)) + below(3) - 1;
      default: return 1 + below(int64_t{256} << below(20));
    }
  }

  AllExtents drawn_extents() {
    AllExtents drawn = extents_;
    for (const TiedAxes& axes : open_) {
      const int64_t example = extents_[axes[0]];
      const bool stays = collector_.has_small_extents_of_example && example <= kSmallExtent && example > 1;
      int64_t extent = stays ? example : drawn_extent(example);
      if (collector_.has_small_extents_of_example && !stays && extent <= kSmallExtent) extent += kSmallExtent + 1;
      for (const size_t axis : axes) drawn[axis] = extent;
    }
    return drawn;
  }

  void plan(const Binding& binding, Ahead ahead) try {
    constexpr std::array<int64_t, 4> kCores = {1, 2, 16, 128};
    constexpr int64_t kLeastCacheBytes = 256 << 10;
    const int64_t cores = kCores[below(kCores.size())];
    const Settings settings{
        .threads = cores,
        .platform = cpu_platform(cores, kLeastCacheBytes << below(4), kCacheLineBytes,
                                 std::max(collector_.target().vector_bytes, int64_t{16} << below(3)))};
    std::vector<Spec> results;
    results.reserve(graph_.outputs().size());
    std::vector<const Spec*> outs(graph_.outputs().size());
    std::ranges::transform(graph_.outputs(), outs.begin(),
                           [&](Term result) { return &results.emplace_back(result.dtype, binding[result].shape); });
    if (std::ranges::any_of(results, [](const Spec& result) { return result.size() > kMaxElements; })) return;
    const Program program = fuse_graph(graph_, binding, outs);
    Advisor advisor({}, 0);
    for (const LaunchStep& step :
         ProgramPlan({graph_, binding, program, settings, advisor}, collector_).compile().steps)
      step.executable->compile_ahead(ahead);
  } catch (const ValueError&) {   // NOLINT(bugprone-empty-catch): a call with these extents would be refused too.
  } catch (const MemoryError&) {  // NOLINT(bugprone-empty-catch)
  }

  const Graph& graph_;
  const Binding& example_;
  Collector collector_;
  AllExtents extents_;
  std::vector<TiedAxes> open_;
  std::mt19937_64 random_{0};
};

}  // namespace

std::map<std::string, NeededKernel> survey(const Graph& graph, const Binding& example, const Target& target,
                                           Coverage coverage) {
  return Surveyor(graph, example, target).run(coverage);
}

}  // namespace tilefold::cpu
