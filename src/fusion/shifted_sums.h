// A softmax finds each row's peak, then sums `exp(x - peak)`, and then stores its results. That reads a row three times
// if no local memory holds it. But the sum can keep a peak of its own, and correct itself whenever that rises (Milakov
// and Gimelshein, 2018), which is what `logsumexp` does. It then shares the peak's sweep, and is shifted afterwards.

#pragma once

#include <optional>

#include "fusion/online_softmax.h"

namespace tilefold {

/// Rewrites the first sum or `logsumexp` of shifted rows that are longer than `longest_row`, if there is one.
std::optional<GraphWithBinding> with_shifts_after_sums(const Graph& graph, const Binding& binding, int64_t longest_row);

}  // namespace tilefold
