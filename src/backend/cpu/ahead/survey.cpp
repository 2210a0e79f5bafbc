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
/// Axes whose extents all follow from one number n, as `offset + factor * n`. Usually they are just equal.
struct TiedAxes {
  struct Axis {
    size_t place;  ///< Among all the extents.
    int64_t offset = 0;
    int64_t factor = 1;
  };

  void set(AllExtents& extents, int64_t n) const {
    for (const auto& [place, offset, factor] : axes) extents[place] = offset + factor * n;
  }

  std::vector<Axis> axes = {};
  int64_t example = 0;  ///< The example's n.
};

using Places = std::vector<size_t>;

/// As with cells and their edges, n and n + 1.
TiedAxes tied_by_offsets(const AllExtents& extents, const Places& places) {
  TiedAxes tied{.example = extents[std::ranges::min(places, {}, [&](size_t place) { return extents[place]; })]};
  for (const size_t place : places) tied.axes.push_back({place, extents[place] - tied.example});
  return tied;
}

/// As with pairs and their elements, n and 2n.
TiedAxes tied_by_factors(const AllExtents& extents, const Places& places) {
  TiedAxes tied;
  for (const size_t place : places) tied.example = std::gcd(tied.example, extents[place]);
  for (const size_t place : places)
    tied.axes.push_back({place, 0, extents[place] / std::max<int64_t>(tied.example, 1)});
  return tied;
}

class Surveyor {
 public:
  Surveyor(const Graph& graph, const Binding& example, const Target& target)
      : graph_(graph), example_(example), collector_(target) {
    for (const Spec& input : example.inputs()) extents_.insert(extents_.end(), input.shape.begin(), input.shape.end());
    std::map<int64_t, Places> by_extent;
    for (size_t i = 0; i < extents_.size(); ++i) by_extent[extents_[i]].push_back(i);
    Places stuck;
    for (const auto& [extent, places] : by_extent) {
      const Places rest = untie(places);
      if (extent > 1) stuck.insert(stuck.end(), rest.begin(), rest.end());
    }
    if (!stuck.empty()) untie(stuck);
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

  /// Adds them to the open axes, if they can change by themselves.
  bool open(const Places& places) {
    for (const TiedAxes& tied : {tied_by_offsets(extents_, places), tied_by_factors(extents_, places)}) {
      AllExtents changed = extents_;
      tied.set(changed, std::max<int64_t>(6 * tied.example, 6));
      if (!bound(changed)) continue;
      open_.push_back(tied);
      return true;
    }
    return false;
  }

  /// Opens the smallest sets of these axes that can change by themselves, and gives the rest. An extent of 1 can always
  /// stay behind and broadcast, so for that the largest sets are meant.
  Places untie(const Places& places) {
    constexpr size_t kMaxUntiedAxes = 10;
    if (places.size() > kMaxUntiedAxes) return open(places) ? Places() : places;
    const auto chosen_by = [&](unsigned subset) {
      Places chosen;
      for (size_t i = 0; i < places.size(); ++i) {
        if ((subset >> i & 1) != 0) chosen.push_back(places[i]);
      }
      return chosen;
    };
    std::vector<unsigned> subsets((1U << places.size()) - 1);
    std::iota(subsets.begin(), subsets.end(), 1);
    std::ranges::sort(subsets, {}, [](unsigned subset) { return std::pair(std::popcount(subset), subset); });
    if (extents_[places[0]] == 1) std::ranges::reverse(subsets);
    unsigned taken = 0;
    for (const unsigned subset : subsets) {
      if ((subset & taken) == 0 && open(chosen_by(subset))) taken |= subset;
    }
    return chosen_by(~taken);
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
    for (const TiedAxes& tied : open_) {
      const int64_t example = tied.example;
      const bool stays = collector_.has_small_extents_of_example && example <= kSmallExtent && example > 1;
      int64_t extent = stays ? example : drawn_extent(example);
      if (collector_.has_small_extents_of_example && !stays && extent <= kSmallExtent) extent += kSmallExtent + 1;
      tied.set(drawn, extent);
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
    const auto is_too_large = [&](Term result) {
      return Spec(result.dtype, binding[result].shape).size() > kMaxElements;
    };
    if (std::ranges::any_of(graph_.outputs(), is_too_large)) return;
    const Program program = fuse_into_rows(graph_, binding);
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
