#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "algebra/range_step.h"
#include "algebra/reducer.h"
#include "algebra/scanner.h"
#include "algebra/sort_query.h"
#include "graph/custom_use.h"
#include "scalar/builder.h"
#include "shape/axes.h"
#include "support/hash.h"

// The graph that fusion works on: maps, folds and scans with their scalar bodies, and views between them. Operations
// (ops/operation.h) lower to it. It knows ranks and dtypes but no extents, so one graph serves all shapes. For example,
// `x - x.max(1, keepdims=True)` is
//
//     t0: float32 = () input 0 x
//     t1: float32 = (t0, t0) reduce over (1,) with max
//     t2: float32 = (t1) state 0
//     t3: float32 = (t0, t2) map a - b

namespace tilefold {

/// The result of a node. Extents are left open until a call binds them.
struct Term {
  int node = 0;
  DType dtype = DType::Bool;
  int64_t rank = 0;
};
using Terms = std::vector<Term>;

/// One of the call's arrays.
struct InputNode {
  std::string name;
  int64_t index = 0;
};

/// One of the call's numbers.
struct ScalarNode {
  int64_t index = 0;
};

struct ConstantNode {
  Number value;
};

/// The length of one of its operand's dimensions.
struct ExtentNode {
  int64_t axis = 0;
};

/// The graph holds only for calls in which the operand has this value, or in which its two operands are equal.
struct GuardNode {
  Number expected;
};

/// 0, 1, ... up to its operand.
struct RangeNode {};

/// Applies a scalar function to operands that broadcast as in NumPy.
struct MapNode {
  Function function;
  /// It is computed wherever it is used, and never stored.
  bool is_inlined = false;
  std::optional<RangeStep> step = {};  ///< If it is part of a statistic that a CPU rescues.
  /// If set, it only corrects a result for unusual data. A device takes this constant instead, and skips the work.
  std::optional<Number> neutral = {};
  std::optional<DType> product_of = {};  ///< Set by Graph::declare_product.
};

/// Folds elements, keeping the reduced axes at one element. Its operands are an array of which only the shape and the
/// layout matter, the elements, and perhaps a mask. StateNodes take its results.
struct ReduceNode {
  std::string label;  ///< The operation that it is part of.
  Reducer reducer;
  AxisSet axes;
  bool is_masked = false;
  std::optional<std::string> if_empty = {};  ///< If set, axes without elements are an error, with this advice.
  /// If set, the fold scatters to groups: its last operand is an int64 label, which varies along the reduced axes
  /// alone, and the first of those has a result for each label below this.
  std::optional<int64_t> group_count = {};
  bool is_alone = false;  ///< It shares its sweep with no other fold.
};

/// Gives a result for every element. Its operands are an array for the shape and the layout, the elements, and
/// the carry to start from, which has one element along the axis. StateNodes take its results.
struct ScanNode {
  std::string label;
  Scanner scanner;
  int64_t axis = 0;
  bool is_reversed = false;
  bool is_exclusive = false;
  std::optional<Window> window = {};
};

/// Answers a query about the order of keys along `axes`. Its operands are an array for the shape and the layout, the
/// keys, perhaps their labels, and the level. Dimension 0 is for the levels, and only they vary along it. The result
/// has the slots along the first of `axes`, and one element along the others. StateNodes take its results.
struct SortNode {
  std::string label;
  SortQuery query;
  AxisSet axes;
};

struct StateNode {
  int64_t index = 0;
};

/// Its operands are the operation's inputs, and its shape is the space of `use`. ResultNodes take its results. It runs
/// even if nothing takes them.
struct CustomNode {
  std::shared_ptr<const CustomUse> use;
  int64_t turn = 0;  ///< Tells calls apart that have side effects.
};

struct ResultNode {
  std::shared_ptr<const CustomUse> use;
  int64_t argument = 0;
};

/// Each dimension is one of the operand's, or new. Those that are left out must have one element.
struct ArrangeNode {
  Dims dimensions;
};

/// Python's `start:stop:step` along one axis. Its operands are the array, the step, and the bounds that it has.
struct SliceNode {
  int64_t axis = 0;
  bool has_start = false;
  bool has_stop = false;
};

/// Takes one index, its second operand, along an axis, and drops the axis.
struct PickNode {
  int64_t axis = 0;
};

// The operands of these two are the array and the new extents.
struct BroadcastNode {
  std::string name;
};
struct ReshapeNode {};

/// Windows that slide along an axis, as a new last axis. The second operand is their length.
struct SlideNode {
  int64_t axis = 0;
};

/// Its operands, end to end along an axis.
struct ConcatenateNode {
  int64_t axis = 0;
};

/// Its operands are a table, and an int64 array of indices for each of `axes`. All have one rank, and broadcast
/// together, except for the table along those axes. With the axes (1,), `result[i, j]` is `table[i, indices[i, j]]`.
/// An index that is out of range gives an arbitrary value.
struct GatherNode {
  Dims axes;
};

struct Node {
  /// Stored states hold a hash of these kinds' numbers, so a new kind goes last.
  using Kind = std::variant<InputNode, ScalarNode, ConstantNode, ExtentNode, GuardNode, RangeNode, MapNode, ReduceNode,
                            ScanNode, StateNode, CustomNode, ResultNode, ArrangeNode, SliceNode, PickNode,
                            BroadcastNode, ReshapeNode, SlideNode, ConcatenateNode, GatherNode, SortNode>;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&kind);
  }

  /// Whether it takes a stage of its own: a reduction, a scan or a sort.
  bool sweeps() const { return as<ReduceNode>() != nullptr || as<ScanNode>() != nullptr || as<SortNode>() != nullptr; }
  /// For a node that sweeps: the axes that it does not keep apart.
  AxisSet swept_axes() const;
  /// Likewise: the dtypes of its StateNodes.
  std::vector<DType> state_dtypes() const;
  /// Whether it is a moving window or a fold into groups.
  bool is_series() const {
    return (as<ReduceNode>() != nullptr && as<ReduceNode>()->group_count) ||
           (as<ScanNode>() != nullptr && as<ScanNode>()->window);
  }

  Kind kind;
  Terms operands;
  Term result;
  /// Whether it is a *host scalar*: a single number that follows from the call's numbers and shapes, without reading an
  /// array.
  bool is_host_scalar = false;
  /// A dimension of the result that is a kept axis of a reduction which it depends on.
  std::optional<int64_t> kept_axis = {};
};

/// Equal for kinds that give the same results on the same operands. Names that only serve messages do not count, so
/// `x.sum()` and `x.mean()` share their sum.
Digest hash_of(Node::Kind kind);

/// A condition on the data. The call fails with a ValueError if it is false anywhere.
struct Requirement {
  Term holds;
  std::string message;
  std::optional<Term> culprit = {};  ///< A host scalar, with whose value the message begins.
};

/// Tensor expressions, each node after its operands. Equal nodes are one node.
class Graph {
 public:
  explicit Graph(std::string name) : name_(std::move(name)) {}

  Term input(std::string name, DType dtype, int64_t rank);
  Term scalar(DType dtype);
  Term constant(Number value) { return add(ConstantNode{value}, {}, value.dtype, 0); }
  Term extent(Term x, int64_t axis) { return add(ExtentNode{axis}, {x}, DType::Int64, 0); }
  Terms extents(Term x);
  /// How many elements lie along these axes.
  Term count(Term x, AxisSet axes);
  Term range(Term length) { return add(RangeNode(), {length}, DType::Int64, 1); }

  /// Operands that are constants reach `body` as such.
  Term map(const Terms& operands, const std::function<Value(const Values&)>& body);
  /// As `map`, for a cheap step whose operands are better to store than its result.
  Term inlined_map(const Terms& operands, const std::function<Value(const Values&)>& body);
  /// As `map`, for a node that has a neutral value.
  Term correction(const Terms& operands, Number neutral, const std::function<Value(const Values&)>& body);
  /// `body` gives the results of RangeStep::function.
  Term range_step(RangeStep::Role role, Hazard hazard, const Terms& operands,
                  const std::function<Values(const Values&)>& body);
  Term map(MapNode node, const Terms& operands);
  Term cast(Term x, DType to);
  /// Says that a map ends in a multiplication, so that a sum of it may use fused multiply-adds. `factors` is
  /// their dtype in the formula, though the graph holds halves as float32. Gives the map.
  Term declare_product(Term map, DType factors);
  /// Gives the reducer's state.
  Terms reduce(ReduceNode node, Term like, const Terms& elements, std::optional<Term> mask = {});

  /// Gives the scanner's results.
  Terms scan(ScanNode node, Term like, const Terms& elements, const Terms& first_carry);
  /// Gives the query's states. The axes, `like`, `keys` and `labels` lack the dimension of the levels. So do the
  /// states, unless `levels` is a vector.
  Terms sort(SortNode node, Term like, Term keys, std::optional<Term> labels, Term levels);
  /// Gives the results.
  Terms custom(const std::shared_ptr<const CustomUse>& use, const Terms& inputs);

  Term arrange(Term x, const Dims& dimensions);
  Term without_axes(Term x, AxisSet axes);
  Term slice(Term x, int64_t axis, std::optional<Term> start, std::optional<Term> stop, Term step);
  Term pick(Term x, int64_t axis, Term index) { return add(PickNode{axis}, {x, index}, x.dtype, x.rank - 1); }
  /// `name` is the array's, for errors.
  Term broadcast(Term x, const Terms& extents, std::string name);
  /// One extent may be -1.
  Term reshape(Term x, const Terms& extents);
  Term slide(Term x, int64_t axis, Term length) { return add(SlideNode{axis}, {x, length}, x.dtype, x.rank + 1); }
  Term concatenate(const Terms& parts, int64_t axis);
  Term gather(Term table, const Dims& axes, const Terms& indices);

  /// Adds a node of another graph, on operands of this one. It is no input or number. Gives its result or, for a sweep,
  /// its states.
  Terms adopt(Node node, Terms operands);

  /// Makes the outputs and requirements depend on `with` in place of a fold's state, by adding copies of those among
  /// the first `count` nodes that read it. A statistic's step that takes it becomes a plain map.
  void replace(Term state, Term with, int64_t count);

  void guard(Term known, Number expected) { add(GuardNode{expected}, {known}, known.dtype, 0); }
  void guard_equal(Term a, Term b) { add(GuardNode(), {a, b}, a.dtype, 0); }
  void require(Requirement requirement);
  void output(Term value) { outputs_.push_back(value); }

  const std::string& name() const { return name_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](Term term) const { return nodes_[term.node]; }
  std::vector<const CustomDefinition*> custom_operations() const;
  const Terms& outputs() const { return outputs_; }
  /// The outputs, and the conditions of the requirements.
  Terms results_and_checks() const;
  /// By node: whether the roots are among its readers, or theirs. A host scalar needs no operand at run time.
  std::vector<bool> needed_by(const Terms& roots) const;
  const std::vector<Requirement>& requirements() const { return requirements_; }
  /// The call's numbers on which a shape or a guard depends, so that a plan holds for one value of each.
  std::vector<int64_t> pinned_scalars() const;
  /// Equal only for equal graphs.
  Digest hash() const;
  std::string to_string() const;

  /// Writes or reads it whole, unless it has a custom operation. Only the same version reads it.
  friend void fields(auto& archive, Graph& graph) {
    struct Entry {
      Digest hash;
      int node;
    };
    std::vector<Entry> entries;
    entries.reserve(graph.nodes_by_hash_.size());
    for (const auto& [hash, node] : graph.nodes_by_hash_) entries.push_back({hash, node});
    archive(graph.name_, graph.nodes_, entries, graph.outputs_, graph.requirements_, graph.output_checks_,
            graph.input_count_, graph.scalar_count_);
    for (size_t i = graph.nodes_by_hash_.size(); i < entries.size(); ++i)
      graph.nodes_by_hash_.emplace(entries[i].hash, entries[i].node);
  }

  /// For a device, whose kernels cannot fail: each requirement on the data becomes a further output.
  Graph with_checks_as_outputs() const;
  /// The messages for those outputs, which come last.
  const std::vector<std::string>& output_checks() const { return output_checks_; }
  /// With constants in place of corrections. Nodes keep their places, so the graph's bindings still hold.
  Graph without_corrections() const;
  /// For a device, which rescues nothing: the same, and without range steps.
  Graph without_rescues() const;

 private:
  Term add(Node::Kind kind, Terms operands, DType dtype, int64_t rank);
  /// The function that `body` computes from the operands that are not constants, which it leaves in `operands`.
  Function function_of(Terms& operands, const std::function<Values(const Values&)>& body) const;
  Terms states_of(Term sweep);

  std::string name_;
  std::vector<Node> nodes_;
  std::map<Digest, int> nodes_by_hash_;
  Terms outputs_;
  std::vector<Requirement> requirements_;
  std::vector<std::string> output_checks_;
  int64_t input_count_ = 0;
  int64_t scalar_count_ = 0;
};

}  // namespace tilefold
