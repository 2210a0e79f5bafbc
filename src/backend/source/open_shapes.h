// Finds which extents of a formula an emitted program can leave to each call.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/binding.h"

namespace tilefold {

/// An extent that may differ from call to call.
struct OpenExtent {
  int64_t input = 0;  ///< The first input that has it, and along which axis.
  int64_t axis = 0;
  int64_t example = 0;
};

/// The binding's symbol with index i stands for `extents[i]`.
struct OpenShapes {
  std::vector<OpenExtent> extents;
  Binding binding;
};

/// Gives the hints of these extents' symbols.
using HintChooser = std::function<std::vector<int64_t>(const std::vector<OpenExtent>&)>;

/// Binds a graph with as many extents open as possible. Input axes that must be equal share a symbol. An extent keeps
/// the example's value if the graph holds only for some values, as when a slice, an index or a guard depends on it, or
/// if `plan` throws a ValueError or a MemoryError. The last binding that `plan` accepts is the one returned.
///
/// For `(x * w)[1:].sum(1)`, with the examples x (6, 50) and w (50,), the inputs become (6, n0) and (n0,), and x is
/// read from offset `n0`.
OpenShapes open_shapes(const Graph& graph, const Binding& example, const HintChooser& choose_hints,
                       const std::function<void(const Binding&)>& plan);

/// The same symbols with other hints. Throws a ValueError if the graph holds only for some values near those.
Binding with_hints(const Graph& graph, const Binding& open, const std::vector<int64_t>& hints);

/// What a call must satisfy, as an expression of C, and the error if it does not.
struct ExtentCondition {
  std::string holds;
  std::string message;
};

/// That no reduction without an identity, such as a maximum, has an empty axis.
std::vector<ExtentCondition> conditions_on_extents(const Graph& graph, const Binding& open);

/// Such as `n2`.
std::string symbol_name(const Symbol& symbol);
/// Such as `4 * n0 * n2 + 1`.
std::string extent_text(const Extent& extent);

}  // namespace tilefold
