#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/binding.h"
#include "tilefold/emit.h"

namespace tilefold {

struct BackwardExample;

/// A function, traced for one dtype of its first array.
struct Example {
  const Graph* graph = nullptr;
  Binding binding;
  std::shared_ptr<const BackwardExample> backward = {};  ///< If a gradient is asked for.
};

/// The function's gradient. It takes the function's arrays, its results, and a cotangent for each result that is
/// listed.
struct BackwardExample {
  Graph graph;
  Binding binding;
  std::vector<int64_t> results;
  std::vector<int64_t> targets;  ///< The arrays that it gives the gradients of.
};

/// The same call on dense, row-major arrays, which are all that emitted code takes.
Binding dense_binding(const Graph& graph, const Binding& example);

/// The names of a function's arrays and numbers. A number without a name is written into the code.
struct ArgumentNames {
  /// Whether a number is written into the code, rather than given by each call.
  bool is_fixed(size_t number, const Graph& graph) const;

  std::vector<std::string> arrays;
  std::vector<std::string> numbers;
};

/// Throws a ValueError if one of those that only Ascend has is set.
void refuse_ascend_options(const EmitArgs& args);

/// Returns `given`, which must be a plain identifier. If it is empty, returns the function's name or else "formula".
std::string project_name(const std::string& given, const std::string& function);

/// Gives each parameter the name that it asks for if that is plain and free, and otherwise a numbered one.
class Namer {
 public:
  /// The reserved names are in capitals.
  explicit Namer(std::set<std::string> reserved = {}) : taken_(std::move(reserved)) {}

  std::string take(std::span<const std::string> wanted, size_t place, std::string_view stem, bool is_alone = false);

 private:
  std::set<std::string> taken_;
};

}  // namespace tilefold
