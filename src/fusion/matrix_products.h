#pragma once

#include <map>
#include <set>

#include "graph/binding.h"

namespace tilefold {

/// The nodes that let a matrix unit take over a graph's matrix products. Such a unit reads two arrays and writes one,
/// and can do nothing before or after but convert between halves and floats.
struct MatrixProducts {
  std::set<int> sums;  ///< Each gets a stage and a kernel to itself.
  /// Their factors and results, which every other stage loads, and the dtype to store each in. A factor that is a half
  /// in the formula is rounded to one, as NumPy would, since the unit multiplies halves many times faster.
  std::map<int, DType> stored;
};

/// Whether the node is a plain sum of floats, whose elements were declared as the products of two factors.
bool sums_declared_products(const Node& node, const Graph& graph);

/// Finds the sums of declared products in which each factor has a kept axis that the other lacks, whether they were
/// written with `@`, `einsum` or by broadcasting. In `(2 * a) @ b + c`, `2 * a` and the product are stored.
MatrixProducts find_matrix_products(const Graph& graph, const Binding& binding);

}  // namespace tilefold
