#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "shape/extent.h"
#include "shape/indexing_map.h"
#include "tilefold/view.h"

namespace tilefold {

/// Shape inference: from the shapes and numbers of one call, the shape of every node and the value of every host
/// scalar.
///
/// The inputs' extents may be symbols. Shapes are checked on the hints, and whatever holds for the hints but not for
/// all values is recorded as an *assumption*. With x of shape (n0, n1), w of shape (n2,), and equal hints for n1 and
/// n2:
///
///     x * w            (n0, n1)     assumes n2 == n1
///     x.reshape(-1)    (n0 * n1,)
///     x[1:]            (5, n1)      assumes n0 == 6, its hint
///
/// A binding without assumptions is valid for every value of its symbols.
class Binding {
 public:
  struct Bound {
    Dims shape;    ///< The hints of `extents`.
    Number value;  ///< Of a host scalar.
    /// For a view other than a reshape: the map from the result to its operand. It never has a symbol.
    std::optional<IndexingMap> view = {};
    Extents extents = {};
  };

  /// Two extents that must be equal.
  using Assumption = std::pair<Extent, Extent>;

  Binding(std::vector<Spec> inputs, std::vector<Number> scalars)
      : inputs_(std::move(inputs)), scalars_(std::move(scalars)) {}

  /// A binding with the same dtypes and numbers, for dense inputs of these shapes whose axes lie in the same order. It
  /// has no nodes yet.
  Binding with_shapes(std::vector<Extents> shapes) const;

  /// Binds the nodes that the graph has gained since the last call. Throws if their shapes do not fit together. If a
  /// guard fails, stops there and returns false.
  bool extend(const Graph& graph);

  void add_input(const Spec& input) { inputs_.push_back(input); }
  void add_scalar(Number scalar) { scalars_.push_back(scalar); }

  const Bound& operator[](Term term) const { return nodes_[term.node]; }
  /// The value of an ExtentNode, with its symbols.
  const Extent& extent_read_by(const Node& node) const {
    return (*this)[node.operands[0]].extents[std::get<ExtentNode>(node.kind).axis];
  }
  const std::vector<Spec>& inputs() const { return inputs_; }
  Extents input_extents(int64_t input) const { return is_open() ? open_shapes_[input] : inputs_[input].shape; }
  const std::vector<Number>& scalars() const { return scalars_; }
  const std::vector<Assumption>& assumptions() const { return assumptions_; }

 private:
  class Rules;

  bool is_open() const { return !open_shapes_.empty(); }

  std::vector<Spec> inputs_;
  std::vector<Extents> open_shapes_;  ///< Empty in an ordinary call.
  std::vector<Number> scalars_;
  std::vector<Bound> nodes_;
  std::vector<Assumption> assumptions_;
};

/// The first result of a function on host scalars, whose int64 arguments may have symbols. A value of another dtype is
/// passed as its bits. Empty if the function does more with a symbol than add, subtract, multiply, or divide exactly.
std::optional<Extent> evaluate_symbolically(const Function& function, const Extents& arguments);

}  // namespace tilefold
