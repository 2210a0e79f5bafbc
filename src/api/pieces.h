#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/formula.h"
#include "tilefold/mergeable.h"
#include "transforms/splitting.h"

namespace tilefold {

/// A subgraph that is ready to be called.
class SubgraphCall {
 public:
  explicit SubgraphCall(Subgraph subgraph)
      : formula_(std::move(subgraph.graph)), scalars_(std::move(subgraph.scalars)) {}

  std::vector<Array> operator()(std::span<const View> inputs) const;
  const std::string& name() const { return formula_.name(); }
  Subgraph subgraph() const { return {*formula_.graph(), scalars_}; }

 private:
  TracedFormula formula_;
  std::vector<Number> scalars_;
};

/// Row-major positions in a piece, as positions in the whole, where the piece starts at `origin`. The highest int64
/// stands for no element, and stays.
Array relocated(const View& positions, const Dims& piece, const Dims& origin, const Dims& whole);

/// What a function is traced on for these pieces, or for a state's arguments. It checks that they fit together.
std::vector<Spec> examples_for(std::span<const Spec> pieces, int64_t axis);

/// The work of a Mergeable, for one trace.
class SplitFormula {
 public:
  /// The binding's inputs are the `examples_for` the pieces, and then `others`, which are not cut.
  SplitFormula(std::shared_ptr<const Graph> graph, Binding binding, std::vector<View> others, int64_t axis);

  PartialState partial(std::span<const View> pieces) const;
  PartialState merge(const PartialState& earlier, const PartialState& later) const;
  std::vector<Array> finish(const PartialState& state) const;

 private:
  const ReduceNode& reduction(const Splitting::Sweep& sweep) const;
  std::string describe_reductions() const;
  /// The dtypes and shapes of a sweep's values in a state.
  std::vector<Spec> values_of(const Splitting::Sweep& sweep) const;
  /// Throws a ValueError unless `partial` could have made it. Gives its length along the axis.
  int64_t checked_length(const PartialState& state) const;
  /// The values of a state of any version, as `partial` lays them out. Throws a ValueError if they do not fit.
  std::vector<Array> current_values(const PartialState& state) const;

  std::shared_ptr<const Graph> graph_;
  Binding binding_;
  std::vector<View> others_;
  std::vector<int64_t> axes_;  ///< Of each piece.
  Splitting splitting_;
  std::string function_;  ///< As PartialState::function.
};

}  // namespace tilefold
