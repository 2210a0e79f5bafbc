#include "backend/ascend/codegen/open_program.h"

#include <algorithm>
#include <optional>

#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// The hint of symbol `index`, out of `count`. It ignores the example, so that the emitted code does too. It is a
/// moderate size, unless a product of so many symbols would then overflow.
int64_t typical_extent(int64_t index, int64_t count) { return (count <= 6 ? 101 : 3) + index; }

class Opener {
 public:
  Opener(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits)
      : graph_(graph), example_(example), platform_(platform), limits_(limits) {
    limits_.opens_extents = true;
    for (int64_t input = 0; const Spec& spec : example.inputs()) {
      for (int64_t axis = 0; axis < spec.rank(); ++axis) {
        leaders_.push_back(std::ssize(axes_));
        axes_.push_back({input, axis, spec.shape[axis]});
      }
      ++input;
    }
    merge_equal_axes();
  }

  /// If the extents cannot all be open, adds them one at a time. In `x.reshape(-1, 4)`, say, one may be open as long
  /// as another is fixed at a multiple of 4.
  OpenProgram open() const {
    std::vector<int64_t> candidates;
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) {
      if (leader_of(axis) == axis) candidates.push_back(axis);
    }
    if (std::optional<OpenProgram> all = try_opening(candidates)) return std::move(*all);
    const Binding fixed = bind([&](int64_t axis) { return Extent(axes_[axis].example); });
    OpenProgram best{{}, fixed, vector_program(graph_, fixed, platform_, limits_)};
    std::vector<int64_t> opened;
    for (const int64_t candidate : candidates) {
      if (std::optional<OpenProgram> more = try_opening(concat(opened, std::array{candidate}))) {
        best = std::move(*more);
        opened.push_back(candidate);
      }
    }
    return best;
  }

 private:
  /// `extent_of` takes an index into `axes_`. Throws a ValueError if the graph does not hold for the hints.
  Binding bind(const auto& extent_of) const {
    std::vector<Extents> shapes(example_.inputs().size());
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) shapes[axes_[axis].input].push_back(extent_of(axis));
    Binding binding = example_.with_shapes(std::move(shapes));
    if (!binding.extend(graph_)) throw ValueError("a guard depends on an open extent");
    return binding;
  }

  /// Binds the example with a symbol for every axis, and merges the axes that the binding assumes to be equal.
  void merge_equal_axes() {
    const Binding binding = bind([&](int64_t axis) { return Extent(Symbol{axis, axes_[axis].example}); });
    for (const auto& [left, right] : binding.assumptions()) {
      const std::optional<Symbol> a = left.as_symbol();
      const std::optional<Symbol> b = right.as_symbol();
      if (!a || !b) continue;
      const auto [first, second] = std::minmax({leader_of(a->index), leader_of(b->index)});
      leaders_[second] = first;
    }
  }

  int64_t leader_of(int64_t axis) const {
    while (leaders_[axis] != axis) axis = leaders_[axis];
    return axis;
  }

  std::optional<OpenProgram> try_opening(const std::vector<int64_t>& opened) const try {
    Binding binding = bind([&](int64_t axis) {
      const int64_t index = std::ranges::find(opened, leader_of(axis)) - opened.begin();
      if (index == std::ssize(opened)) return Extent(axes_[axis].example);
      return Extent(Symbol{index, typical_extent(index, std::ssize(opened))});
    });
    if (!binding.assumptions().empty()) return std::nullopt;
    std::vector<OpenExtent> extents;
    extents.reserve(opened.size());
    for (const int64_t axis : opened) extents.push_back(axes_[axis]);
    VectorProgram program = vector_program(graph_, binding, platform_, limits_);
    return OpenProgram{std::move(extents), std::move(binding), std::move(program)};
  } catch (const ValueError&) {
    // The shapes do not fit together with these hints, so they do not for all values.
    return std::nullopt;
  }

  const Graph& graph_;
  const Binding& example_;
  const Platform& platform_;
  FusionLimits limits_;
  std::vector<OpenExtent> axes_;  ///< Every axis of every input.
  std::vector<int64_t> leaders_;  ///< A union-find forest over `axes_`. Each root is the first axis of its set.
};

}  // namespace

OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits) {
  return Opener(graph, example, platform, limits).open();
}

}  // namespace tilefold::ascend
