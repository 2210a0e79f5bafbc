#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "layout/axes.h"
#include "scalar/builder.h"
#include "scalar/reducer.h"

namespace tilefold {

/// One result of a node. Extents are left open until a call binds them.
struct Tensor {
  int node = 0;
  int result = 0;
  DType dtype = DType::Bool;
  int64_t rank = 0;
};
using Tensors = std::vector<Tensor>;

struct InputNode {
  std::string name;
  bool byte_swapped = false;
};

/// Applies a scalar function to operands that broadcast as in NumPy.
struct MapNode {
  Function function;
};

/// Gives the reducer's state, with the reduced axes kept at one element. A mask is the last operand.
struct ReduceNode {
  Reducer reducer;
  AxisSet axes;
  bool is_masked = false;
};

/// How many elements of its operand lie along these axes.
struct CountNode {
  AxisSet axes;
};

struct Node {
  std::variant<InputNode, MapNode, ReduceNode, CountNode> kind;
  Tensors operands;
  Tensors results;
};

struct GraphOutput {
  Tensor value;
  AxisSet dropped_axes;  ///< Reduced axes that the stored array lacks.
  bool byte_swapped = false;
};

/// A condition on the data. The call fails with a ValueError if it is false anywhere.
struct Requirement {
  Tensor holds;
  std::string message;
};

/// Tensor expressions, each node after its operands.
class Graph {
 public:
  explicit Graph(std::string name) : name_(std::move(name)) {}

  Tensor input(std::string name, DType dtype, int64_t rank, bool byte_swapped = false);
  Tensor map(const Tensors& operands, const std::function<Value(const Values&)>& body);
  Tensor cast(Tensor x, DType to);
  /// Elements where `mask` is false are skipped.
  Tensors reduce(Reducer reducer, Tensors elements, std::optional<Tensor> mask, AxisSet axes);
  Tensor count(Tensor x, AxisSet axes);
  void require(Tensor holds, std::string message) { requirements_.push_back({holds, std::move(message)}); }
  void output(const GraphOutput& output) { outputs_.push_back(output); }

  const std::string& name() const { return name_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<GraphOutput>& outputs() const { return outputs_; }
  const std::vector<Requirement>& requirements() const { return requirements_; }
  std::string to_string() const;

 private:
  Tensors add(Node node, const std::vector<DType>& dtypes, int64_t least_rank = 0);

  std::string name_;
  std::vector<Node> nodes_;
  std::vector<GraphOutput> outputs_;
  std::vector<Requirement> requirements_;
};

}  // namespace tilefold
