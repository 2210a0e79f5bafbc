#pragma once

#include "kernel/program.h"

namespace tilefold {

/// The longest row that becomes a network.
inline constexpr int64_t kMaxNetworkKeys = 64;

/// Rewrites each selection from at least `min_rows` short rows as a map, which every back end runs. The map has an
/// operand for each element of a row, and sorts their keys with minima and maxima, of which only those remain that
/// lead to the wanted ranks. The median of three frames is
///
///     max(min(a, b), min(max(a, b), c))
void write_selections_as_networks(Program& program, int64_t min_rows);

}  // namespace tilefold
