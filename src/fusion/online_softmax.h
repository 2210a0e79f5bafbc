// Attention over many keys, without a full row of scores.
//
// In `softmax(s) @ v`, each weight needs its row's peak and sum, so a tile must hold whole rows of `s`. If those are
// long, few fit the cache, and the products lose their reuse. An *online softmax* (Milakov and Gimelshein, 2018) takes
// the keys a chunk at a time instead. It keeps the peak, the sum and the weighted mean of the values so far, and
// corrects the last two whenever the peak rises.

#pragma once

#include <optional>

#include "graph/binding.h"

namespace tilefold {

struct GraphWithBinding {
  Graph graph;
  Binding binding;
};

/// Gives nothing if the graph has no such product with long rows. The softmax may be Tilefold's, or be spelt out as
/// `e / e.sum(...)` with `e = exp(s - s.max(...))`. The chunks follow from the shapes alone.
std::optional<GraphWithBinding> with_online_softmax(const Graph& graph, const Binding& binding);

}  // namespace tilefold
