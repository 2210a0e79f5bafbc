#pragma once

#include <optional>

#include "graph/binding.h"

namespace tilefold {

/// The nodes of `softmax(scores) @ values`.
struct Attention {
  int64_t axis = 0;  ///< Of the keys, in the scores.
  Term scores;
  Term peak = {};          ///< The ReduceNode that finds the largest score.
  Term subtracted = {};    ///< Its state, as it is taken off the scores.
  Term exponentials = {};  ///< Of the scores less the peak, perhaps through a mask.
  Term sum = {};           ///< The ReduceNode that adds those.
  Term weights = {};       ///< The exponentials, multiplied or divided by something that is the same for all keys.
  Term factor = {};        ///< The weights, arranged for the product.
  Term products = {};
  Term result = {};  ///< The state of their sum.
};

/// Matches the attention that ends in this node, if the outputs need it, and only its own nodes read its peak and its
/// weights.
std::optional<Attention> attention_ending_in(const Node& state, const Graph& graph, const Binding& binding);

}  // namespace tilefold
