#include "graph/graph.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "graph/custom_definition.h"
#include "support/archive.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

int64_t broadcast_rank(const Terms& operands) {
  return operands.empty() ? 0 : std::ranges::max(operands, {}, &Term::rank).rank;
}

std::optional<int64_t> kept_axis_of(const Node& node, const std::vector<Node>& nodes) {
  std::optional<int64_t> inherited;
  for (const Term& operand : node.operands) {
    if (const auto axis = nodes[operand.node].kept_axis) inherited = *axis + node.result.rank - operand.rank;
  }
  if (node.sweeps()) {
    const AxisSet axes = node.swept_axes();
    if (inherited && !axes[*inherited]) return inherited;
    const int64_t first_kept = std::countr_one(axes.to_ullong());
    return first_kept < node.result.rank ? std::optional(first_kept) : std::nullopt;
  }
  if (const auto* result = node.as<ResultNode>()) {
    if (result->use->batch_rank > 0) return 0;
    const Dims axes = list_of(result->use->arguments[result->argument].axes);
    const auto* parallel = std::ranges::find_if(axes, [&](int64_t axis) { return !result->use->reduced[axis]; });
    return parallel == axes.end() ? std::nullopt : std::optional(parallel - axes.begin());
  }
  if (const auto* arrange = node.as<ArrangeNode>()) {
    const auto* found = std::ranges::find(arrange->dimensions, nodes[node.operands[0].node].kept_axis);
    return found == arrange->dimensions.end() ? std::nullopt : std::optional(found - arrange->dimensions.begin());
  }
  return node.as<MapNode>() != nullptr || node.as<StateNode>() != nullptr ? inherited : std::nullopt;
}

}  // namespace

AxisSet Node::swept_axes() const {
  if (const auto* scan = as<ScanNode>()) return AxisSet().set(scan->axis);
  if (const auto* sort = as<SortNode>()) return AxisSet(sort->axes).set(0);
  return std::get<ReduceNode>(kind).axes;
}

std::vector<DType> Node::state_dtypes() const {
  if (const auto* scan = as<ScanNode>()) return scan->scanner.finish.result_dtypes();
  if (const auto* sort = as<SortNode>()) return state_dtypes_of(sort->query, operands[1].dtype);
  return std::get<ReduceNode>(kind).reducer.monoid.dtypes();
}

Digest hash_of(Node::Kind kind) {
  if (auto* map = std::get_if<MapNode>(&kind)) map->product_of.reset();
  if (auto* scan = std::get_if<ScanNode>(&kind)) scan->label.clear();
  if (auto* sort = std::get_if<SortNode>(&kind)) sort->label.clear();
  if (auto* spread = std::get_if<BroadcastNode>(&kind)) spread->name.clear();
  if (auto* reduce = std::get_if<ReduceNode>(&kind)) {
    reduce->label.clear();
    if (reduce->if_empty) reduce->if_empty->clear();
  }
  return digest_of_fields(kind);
}

Term Graph::add(Node::Kind kind, Terms operands, DType dtype, int64_t rank) {
  if (rank > kMaxRank) fail<ValueError>("the result has {} dimensions; at most {} are supported", rank, kMaxRank);
  Node node{std::move(kind), std::move(operands), {static_cast<int>(nodes_.size()), dtype, rank}};
  const auto [entry, is_new] =
      nodes_by_hash_.emplace(digest_of_fields(hash_of(node.kind), node.operands, dtype), node.result.node);
  if (!is_new) return nodes_[entry->second].result;

  const auto is_host_scalar = [&](Term operand) { return (*this)[operand].is_host_scalar; };
  node.is_host_scalar =
      node.as<MapNode>() != nullptr
          ? std::ranges::all_of(node.operands, is_host_scalar)
          : node.as<ScalarNode>() != nullptr || node.as<ConstantNode>() != nullptr || node.as<ExtentNode>() != nullptr;
  node.kept_axis = kept_axis_of(node, nodes_);
  return nodes_.emplace_back(std::move(node)).result;
}

Term Graph::input(std::string name, DType dtype, int64_t rank) {
  return add(InputNode{std::move(name), input_count_++}, {}, dtype, rank);
}

Term Graph::scalar(DType dtype) { return add(ScalarNode{scalar_count_++}, {}, dtype, 0); }

Terms Graph::extents(Term x) {
  Terms all;
  for (int64_t axis = 0; axis < x.rank; ++axis) all.push_back(extent(x, axis));
  return all;
}

Term Graph::count(Term x, AxisSet axes) {
  Terms factors = {constant({DType::Int64, 1})};
  for (const int64_t axis : list_of(axes)) factors.push_back(extent(x, axis));
  return map(factors, [](const Values& v) { return std::accumulate(v.begin() + 1, v.end(), v[0], std::multiplies()); });
}

Function Graph::function_of(Terms& operands, const std::function<Values(const Values&)>& body) const {
  Builder builder;
  Values arguments;
  for (const Term& operand : operands) {
    const auto* fixed = (*this)[operand].as<ConstantNode>();
    arguments.push_back(fixed != nullptr ? builder.constant(fixed->value) : builder.param(operand.dtype));
  }
  std::erase_if(operands, [&](Term operand) { return (*this)[operand].as<ConstantNode>() != nullptr; });
  return builder.finish(body(arguments));
}

Term Graph::map(MapNode node, const Terms& operands) {
  const Instruction result = node.function.instructions[node.function.results[0]];
  const int64_t rank = broadcast_rank(operands);
  if (result.op == Op::Constant && rank == 0 && !node.step) return constant({result.dtype, result.immediate});
  return add(std::move(node), operands, result.dtype, rank);
}

Term Graph::map(const Terms& operands, const std::function<Value(const Values&)>& body) {
  Terms variables = operands;
  Function function = function_of(variables, [&](const Values& v) { return Values{body(v)}; });
  return map(MapNode{std::move(function)}, variables);
}

Term Graph::inlined_map(const Terms& operands, const std::function<Value(const Values&)>& body) {
  Terms variables = operands;
  Function function = function_of(variables, [&](const Values& v) { return Values{body(v)}; });
  return map({.function = std::move(function), .is_inlined = true}, variables);
}

Term Graph::correction(const Terms& operands, Number neutral, const std::function<Value(const Values&)>& body) {
  Terms variables = operands;
  Function function = function_of(variables, [&](const Values& v) { return Values{body(v)}; });
  return map({.function = std::move(function), .neutral = neutral}, variables);
}

Term Graph::range_step(RangeStep::Role role, Hazard hazard, const Terms& operands,
                       const std::function<Values(const Values&)>& body) {
  Terms variables = operands;
  const RangeStep step{role, hazard, function_of(variables, body)};
  MapNode node{step.function.with_results({0}), !step.ends_statistic(), step};
  if (role == RangeStep::Role::Exponent) {
    node.neutral = {exponent_dtype(hazard), 0};
    node.function.instructions = {{.op = Op::Constant, .dtype = exponent_dtype(hazard)}};
    node.function.results = {0};
  }
  // The host computes a known value, in plain arithmetic.
  if (std::ranges::all_of(variables, [&](Term operand) { return (*this)[operand].is_host_scalar; }))
    node = {node.function};
  return map(std::move(node), variables);
}

void Graph::require(Requirement requirement) {
  const auto* fixed = (*this)[requirement.holds].as<ConstantNode>();
  if (fixed == nullptr || fixed->value.bits == 0) requirements_.push_back(std::move(requirement));
}

Term Graph::cast(Term x, DType to) {
  return x.dtype == to ? x : map({x}, [&](const Values& v) { return tilefold::cast(v[0], to); });
}

Term Graph::declare_product(Term map, DType factors) {
  // One node may stand for a product of halves and for the same one of floats.
  if (auto* own = std::get_if<MapNode>(&nodes_[map.node].kind))
    own->product_of = own->product_of.value_or(factors) == factors ? factors : map.dtype;
  return map;
}

Terms Graph::reduce(ReduceNode node, Term like, const Terms& elements, std::optional<Term> mask) {
  node.is_masked = mask.has_value();
  const DType first = node.reducer.monoid.identity[0].dtype;
  return states_of(
      add(std::move(node), concat(Terms{like}, elements, mask ? Terms{*mask} : Terms()), first, like.rank));
}

Terms Graph::scan(ScanNode node, Term like, const Terms& elements, const Terms& first_carry) {
  const DType first = node.scanner.finish.result_dtypes()[0];
  return states_of(add(std::move(node), concat(Terms{like}, elements, first_carry), first, like.rank));
}

Terms Graph::sort(SortNode node, Term like, Term keys, std::optional<Term> labels, Term levels) {
  const bool has_several_levels = levels.rank > 0;
  Dims dimensions = {IndexingMap::kNone};
  for (int64_t axis = 0; axis < like.rank; ++axis) dimensions.push_back(axis);
  like = arrange(like, dimensions);
  if (has_several_levels) {
    Dims first(std::vector(like.rank, IndexingMap::kNone));
    first[0] = 0;
    levels = arrange(levels, first);
    like = inlined_map({like, levels}, [](const Values& v) { return v[0]; });
  }
  node.axes <<= 1;
  const Terms operands = concat(Terms{like, keys}, labels ? Terms{*labels} : Terms(), Terms{levels});
  Terms states = states_of(add(std::move(node), operands, keys.dtype, like.rank));
  for (Term& state : states) state = without_axes(state, has_several_levels ? AxisSet() : AxisSet().set(0));
  return states;
}

Terms Graph::results_and_checks() const {
  Terms roots = outputs_;
  for (const Requirement& requirement : requirements_) roots.push_back(requirement.holds);
  return roots;
}

std::vector<bool> Graph::needed_by(const Terms& roots) const {
  std::vector<bool> is_needed(nodes_.size());
  for (const Term& root : roots) is_needed[root.node] = true;
  for (size_t at = nodes_.size(); at-- > 0;) {
    if (!is_needed[at] || nodes_[at].is_host_scalar) continue;
    for (const Term& operand : nodes_[at].operands) is_needed[operand.node] = true;
  }
  return is_needed;
}

void Graph::replace(Term state, Term with, int64_t count) {
  const std::vector<bool> is_needed = needed_by(results_and_checks());
  std::map<int, Term> copies = {{state.node, with}};
  const auto update = [&](Term& term) {
    if (const auto copy = copies.find(term.node); copy != copies.end()) term = copy->second;
  };
  for (int at = state.node + 1; at < count; ++at) {
    const auto is_copied = [&](Term operand) { return copies.contains(operand.node); };
    if (!is_needed[at] || nodes_[at].is_host_scalar || std::ranges::none_of(nodes_[at].operands, is_copied)) continue;
    Node node = nodes_[at];
    auto* const map = std::get_if<MapNode>(&node.kind);
    if (map != nullptr && node.operands[0].node == state.node) map->step.reset();
    std::ranges::for_each(node.operands, update);
    copies[at] = add(std::move(node.kind), std::move(node.operands), node.result.dtype, node.result.rank);
  }
  std::ranges::for_each(outputs_, update);
  for (Requirement& requirement : requirements_) update(requirement.holds);
}

Terms Graph::adopt(Node node, Terms operands) {
  const bool sweeps = node.sweeps();
  const Term added = add(std::move(node.kind), std::move(operands), node.result.dtype, node.result.rank);
  return sweeps ? states_of(added) : Terms{added};
}

Terms Graph::states_of(Term sweep) {
  const std::vector<DType> dtypes = (*this)[sweep].state_dtypes();
  Terms state;
  for (const DType dtype : dtypes) state.push_back(add(StateNode{std::ssize(state)}, {sweep}, dtype, sweep.rank));
  return state;
}

Terms Graph::custom(const std::shared_ptr<const CustomUse>& use, const Terms& inputs) {
  const Term call =
      add(CustomNode{use, use->op->args.side_effects ? std::ssize(nodes_) : 0}, inputs, DType::Bool, use->rank());
  Terms results;
  for (int64_t i = use->input_count; results.size() < use->op->results.size(); ++i)
    results.push_back(add(ResultNode{use, i}, {call}, use->arguments[i].dtype, use->arguments[i].rank()));
  return results;
}

std::vector<const CustomDefinition*> Graph::custom_operations() const {
  std::vector<const CustomDefinition*> operations;
  for (const Node& node : nodes_) {
    if (const auto* custom = node.as<CustomNode>()) operations.push_back(custom->use->op.get());
  }
  return operations;
}

Term Graph::arrange(Term x, const Dims& dimensions) {
  return add(ArrangeNode{dimensions}, {x}, x.dtype, dimensions.size());
}

Term Graph::without_axes(Term x, AxisSet axes) {
  return axes.none() ? x : arrange(x, list_of(normalize_axes({}, x.rank) & ~axes));
}

Term Graph::slice(Term x, int64_t axis, std::optional<Term> start, std::optional<Term> stop, Term step) {
  Terms operands = {x, step};
  if (start) operands.push_back(*start);
  if (stop) operands.push_back(*stop);
  return add(SliceNode{axis, start.has_value(), stop.has_value()}, operands, x.dtype, x.rank);
}

Term Graph::broadcast(Term x, const Terms& extents, std::string name) {
  return add(BroadcastNode{std::move(name)}, concat(Terms{x}, extents), x.dtype, std::ssize(extents));
}

Term Graph::reshape(Term x, const Terms& extents) {
  return add(ReshapeNode(), concat(Terms{x}, extents), x.dtype, std::ssize(extents));
}

Term Graph::concatenate(const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : add(ConcatenateNode{axis}, parts, parts[0].dtype, parts[0].rank);
}

Term Graph::gather(Term table, const Dims& axes, const Terms& indices) {
  return add(GatherNode{axes}, concat(Terms{table}, indices), table.dtype, table.rank);
}

std::vector<int64_t> Graph::pinned_scalars() const {
  std::vector<int64_t> pinned;
  std::vector<bool> is_pinned(nodes_.size());
  for (const Node& node : nodes_ | std::views::reverse) {
    if (const auto* scalar = node.as<ScalarNode>(); scalar != nullptr && is_pinned[node.result.node])
      pinned.push_back(scalar->index);
    const bool only_computes = node.as<MapNode>() != nullptr || node.as<CustomNode>() != nullptr || node.sweeps();
    const bool pins =
        only_computes ? node.is_host_scalar && is_pinned[node.result.node] : node.as<ExtentNode>() == nullptr;
    const bool pins_first = only_computes || node.as<GuardNode>() != nullptr || node.as<RangeNode>() != nullptr;
    for (size_t i = pins_first ? 0 : 1; pins && i < node.operands.size(); ++i) is_pinned[node.operands[i].node] = true;
  }
  return pinned;
}

Graph Graph::with_checks_as_outputs() const {
  Graph changed = *this;
  changed.requirements_.clear();
  for (const Requirement& requirement : requirements_) {
    if ((*this)[requirement.holds].is_host_scalar) {
      changed.requirements_.push_back(requirement);
    } else {
      changed.output(requirement.holds);
      changed.output_checks_.push_back(requirement.message);
    }
  }
  return changed;
}

Graph Graph::without_corrections() const {
  Graph plain = *this;
  for (Node& node : plain.nodes_) {
    const auto* map = node.as<MapNode>();
    // An output must keep its shape, as the exponents of a partial state do.
    const bool is_output = std::ranges::count(outputs_, node.result.node, &Term::node) > 0;
    if (map != nullptr && map->neutral && !is_output) node = {ConstantNode{*map->neutral}, {}, node.result, true};
  }
  return plain;
}

Graph Graph::without_rescues() const {
  Graph plain = without_corrections();
  for (Node& node : plain.nodes_) {
    if (auto* map = std::get_if<MapNode>(&node.kind)) map->step.reset();
  }
  return plain;
}

Digest Graph::hash() const { return digest_of_fields(name_, nodes_, requirements_, outputs_); }

}  // namespace tilefold
