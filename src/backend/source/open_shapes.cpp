#include "backend/source/open_shapes.h"

#include <algorithm>

#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Throws a ValueError if the graph does not hold for the hints.
Binding bound_to(std::vector<Extents> shapes, const Graph& graph, const Binding& example) {
  Binding binding = example.with_shapes(std::move(shapes));
  if (!binding.extend(graph)) throw ValueError("a guard depends on an open extent");
  return binding;
}

Binding without_assumptions(Binding binding) {
  if (!binding.assumptions().empty()) throw ValueError("the formula holds only for some extents");
  return binding;
}

class Opener {
 public:
  Opener(const Graph& graph, const Binding& example, const HintChooser& choose_hints,
         const std::function<void(const Binding&)>& plan)
      : graph_(graph), example_(example), choose_hints_(choose_hints), plan_(plan) {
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
  OpenShapes open() const {
    std::vector<int64_t> candidates;
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) {
      if (leader_of(axis) == axis) candidates.push_back(axis);
    }
    if (std::optional<OpenShapes> all = try_opening(candidates)) return std::move(*all);
    OpenShapes best{{}, bind([&](int64_t axis) { return Extent(axes_[axis].example); })};
    plan_(best.binding);
    std::vector<int64_t> opened;
    for (const int64_t candidate : candidates) {
      if (std::optional<OpenShapes> more = try_opening(concat(opened, std::array{candidate}))) {
        best = std::move(*more);
        opened.push_back(candidate);
      }
    }
    return best;
  }

 private:
  /// `extent_of` takes an index into `axes_`.
  Binding bind(const auto& extent_of) const {
    std::vector<Extents> shapes(example_.inputs().size());
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) shapes[axes_[axis].input].push_back(extent_of(axis));
    return bound_to(std::move(shapes), graph_, example_);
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

  std::optional<OpenShapes> try_opening(const std::vector<int64_t>& opened) const try {
    std::vector<OpenExtent> extents;
    extents.reserve(opened.size());
    for (const int64_t axis : opened) extents.push_back(axes_[axis]);
    const std::vector<int64_t> hints = choose_hints_(extents);
    Binding binding = without_assumptions(bind([&](int64_t axis) {
      const int64_t index = std::ranges::find(opened, leader_of(axis)) - opened.begin();
      return index == std::ssize(opened) ? Extent(axes_[axis].example) : Extent(Symbol{index, hints[index]});
    }));
    plan_(binding);
    return OpenShapes{std::move(extents), std::move(binding)};
  } catch (const ValueError&) {
    // The shapes do not fit together with these hints, so they do not for all values.
    return std::nullopt;
  } catch (const MemoryError&) {
    // The hints are far larger than the example.
    return std::nullopt;
  }

  const Graph& graph_;
  const Binding& example_;
  const HintChooser& choose_hints_;
  const std::function<void(const Binding&)>& plan_;
  std::vector<OpenExtent> axes_;  ///< Every axis of every input.
  std::vector<int64_t> leaders_;  ///< A union-find forest over `axes_`. Each root is the first axis of its set.
};

}  // namespace

OpenShapes open_shapes(const Graph& graph, const Binding& example, const HintChooser& choose_hints,
                       const std::function<void(const Binding&)>& plan) {
  return Opener(graph, example, choose_hints, plan).open();
}

Binding with_hints(const Graph& graph, const Binding& open, const std::vector<int64_t>& hints) {
  std::vector<Extents> shapes(open.inputs().size());
  for (int64_t input = 0; input < std::ssize(shapes); ++input) {
    for (const Extent& extent : open.input_extents(input)) {
      const std::optional<Symbol> symbol = extent.as_symbol();
      shapes[input].push_back(symbol ? Extent(Symbol{symbol->index, hints[symbol->index]}) : extent);
    }
  }
  return without_assumptions(bound_to(std::move(shapes), graph, open));
}

std::vector<ExtentCondition> conditions_on_extents(const Graph& graph, const Binding& open) {
  std::vector<ExtentCondition> conditions;
  for (const Node& node : graph.nodes()) {
    const auto* reduce = node.as<ReduceNode>();
    if (reduce == nullptr || !reduce->if_empty) continue;
    for (const int64_t axis : list_of(reduce->axes)) {
      const Monomial length = open[node.operands[0]].extents[axis].monomial();
      for (const Symbol& symbol : length.symbols)
        conditions.push_back({symbol_name(symbol) + " != 0", reduce->label + " has no elements, and no identity"});
    }
  }
  return conditions;
}

std::string symbol_name(const Symbol& symbol) { return fmt::format("n{}", symbol.index); }

std::string extent_text(const Extent& extent) {
  std::string text;
  for (const auto& [coefficient, symbols] : extent.terms()) {
    std::string term = coefficient == 1 && !symbols.empty() ? "" : std::to_string(coefficient);
    for (const Symbol& symbol : symbols) term += (term.empty() ? "" : " * ") + symbol_name(symbol);
    text += (text.empty() ? "" : " + ") + term;
  }
  return text;
}

}  // namespace tilefold
