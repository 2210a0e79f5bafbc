#include "api/pieces.h"

#include <cstring>

#include "algebra/reducers.h"
#include "api/function_identity.h"
#include "api/library_call.h"
#include "engine/call.h"
#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

std::string describe(std::span<const Spec> arrays) {
  return comma_separated(arrays,
                         [](const Spec& x) { return fmt::format("{} {}", name_of(x.dtype), tuple_text(x.shape)); });
}

Spec with_extent(const Spec& array, int64_t axis, int64_t extent) {
  Dims shape = array.shape;
  shape[axis] = extent;
  return {array.dtype, shape};
}

std::vector<int64_t> axes_of(const Binding& binding, size_t pieces, int64_t axis) {
  std::vector<int64_t> axes(pieces);
  for (size_t i = 0; i < pieces; ++i) axes[i] = normalize_axis(axis, binding.inputs()[i].rank());
  return axes;
}

bool is_like(const Spec& a, const Spec& b) { return a.dtype == b.dtype && a.shape == b.shape; }

/// Version 1 of the format had no test for equal elements.
bool is_in_first_version(const ReduceNode& reduce) { return reduce.reducer.name != kCommonBitsName; }

Array filled_with_bytes(const Spec& spec, int byte) {
  const int64_t bytes = dense_bytes(spec);
  const std::shared_ptr<void> memory = allocate(bytes);
  std::memset(memory.get(), byte, bytes);
  return Array(MutableView(memory.get(), spec), memory);
}

}  // namespace

std::vector<Array> SubgraphCall::operator()(std::span<const View> inputs) const {
  const std::vector<Node>& nodes = formula_.graph()->nodes();
  const auto count = std::ranges::count_if(nodes, [](const Node& node) { return node.as<InputNode>() != nullptr; });
  if (count != std::ssize(inputs)) fail<InternalError>("a part takes {} arrays, and is given {}", count, inputs.size());
  CallArguments arguments;
  for (const View& input : inputs) {
    // A subgraph's inputs come first.
    const Term expected = nodes[arguments.arrays.size()].result;
    if (input.dtype != expected.dtype || input.rank() != expected.rank) {
      fail<ValueError>("a piece is {} {}; expected {} with {}", name_of(input.dtype), tuple_text(input.shape),
                       name_of(expected.dtype), counted(expected.rank, "dimension"));
    }
    arguments.arrays.push_back(&input);
  }
  for (const Number& scalar : scalars_) arguments.scalars.push_back(scalar);
  return Call(formula_, arguments).run();
}

Array relocated(const View& positions, const Dims& piece, const Dims& origin, const Dims& whole) {
  std::vector<Argument> arguments = {positions};
  const Dims steps = row_major_strides(whole);
  for (int64_t axis = piece.size(); axis-- > 0;)
    arguments.insert(arguments.end(), {piece[axis], origin[axis], steps[axis]});
  const auto body = [](const Tensors& t) {
    Tensor rest = t[0];
    Tensor position = 0;
    for (size_t i = 1; i < t.size(); i += 3) {
      const bool is_outermost = i + 3 == t.size();
      position = position + ((is_outermost ? rest : rest % t[i]) + t[i + 1]) * t[i + 2];
      if (!is_outermost) rest = floor_divide(rest, t[i]);
    }
    return Tensors{where(t[0] == std::numeric_limits<int64_t>::max(), t[0], position)};
  };
  return library_call("positions", "", body, arguments, {})[0];
}

std::vector<Spec> examples_for(std::span<const Spec> pieces, int64_t axis) {
  if (pieces.empty()) throw TypeError("there is no array");
  const auto length_of = [&](const Spec& piece) { return piece.shape[normalize_axis(axis, piece.rank())]; };
  std::vector<Spec> examples;
  for (const Spec& piece : pieces) {
    if (length_of(piece) != length_of(pieces[0]))
      fail<ValueError>("the pieces {} differ in length along axis {}", describe(pieces), axis);
    // With fewer elements, an axis would be empty, or might broadcast.
    examples.push_back(with_extent(piece, normalize_axis(axis, piece.rank()), std::max<int64_t>(length_of(piece), 2)));
  }
  return examples;
}

SplitFormula::SplitFormula(std::shared_ptr<const Graph> graph, Binding binding, std::vector<View> others, int64_t axis)
    : graph_(std::move(graph)),
      binding_(std::move(binding)),
      others_(std::move(others)),
      axes_(axes_of(binding_, binding_.inputs().size() - others_.size(), axis)),
      splitting_(split_graph(*graph_, binding_, axes_)),
      function_(identity_of_function(*graph_, binding_.scalars(), others_)) {}

const ReduceNode& SplitFormula::reduction(const Splitting::Sweep& sweep) const {
  return *graph_->nodes()[sweep.node].as<ReduceNode>();
}

std::string SplitFormula::describe_reductions() const {
  std::vector<Splitting::Sweep> named = splitting_.sweeps;
  std::erase_if(named, [&](const Splitting::Sweep& sweep) { return !is_in_first_version(reduction(sweep)); });
  return comma_separated(named, [&](const Splitting::Sweep& sweep) {
    return fmt::format("{} over {} cut along {}", reduction(sweep).reducer.name,
                       tuple_text(list_of(reduction(sweep).axes)), sweep.axis);
  });
}

std::vector<Spec> SplitFormula::values_of(const Splitting::Sweep& sweep) const {
  std::vector<Spec> values;
  for (const DType dtype : state_between_pieces(*graph_, sweep.node).dtypes())
    values.emplace_back(dtype, binding_[graph_->nodes()[sweep.node].result].shape);
  return values;
}

int64_t SplitFormula::checked_length(const PartialState& state) const {
  if (state.reductions != describe_reductions())
    fail<ValueError>("the state is of [{}]; expected one of [{}]", state.reductions, describe_reductions());
  const bool has_axis = !state.arguments.empty() && axes_[0] < state.arguments[0].rank();
  const int64_t length = has_axis ? state.arguments[0].shape[axes_[0]] : 0;
  std::vector<Spec> arguments;
  arguments.reserve(axes_.size());
  for (const int64_t axis : axes_) arguments.push_back(with_extent(binding_.inputs()[arguments.size()], axis, length));
  if (!std::ranges::equal(state.arguments, arguments, is_like))
    fail<ValueError>("the state is of pieces {}; expected {}", describe(state.arguments), describe(arguments));
  if (are_different_functions(state.function, function_)) {
    throw ValueError(
        "the state is of another function: its reductions are the same, but its steps, numbers or constant arrays "
        "differ");
  }
  return length;
}

std::vector<Array> SplitFormula::current_values(const PartialState& state) const {
  std::vector<Spec> expected;
  std::vector<Array> values;
  for (const Splitting::Sweep& sweep : splitting_.sweeps) {
    const ReduceNode& reduce = reduction(sweep);
    for (size_t i = 0; const Spec& spec : values_of(sweep)) {
      if (!state.function.empty() || (is_in_first_version(reduce) && i < reduce.reducer.monoid.identity.size())) {
        if (expected.size() < state.values.size()) values.push_back(state.values[expected.size()]);
        expected.push_back(spec);
      } else {
        // Version 1 lacks the exponents, which are then 0, and the common bits, which then say that elements differ.
        values.push_back(filled_with_bytes(spec, !is_in_first_version(reduce) && i == 1 ? 0xFF : 0));
      }
      ++i;
    }
  }
  if (!std::ranges::equal(state.values, expected, is_like))
    fail<ValueError>("the state's values are not {}", describe(expected));
  return values;
}

PartialState SplitFormula::partial(std::span<const View> pieces) const {
  PartialState state{.reductions = describe_reductions(), .function = function_};
  for (const View& piece : pieces) {
    if (piece.device.is_cuda()) throw TypeError("a piece is on a GPU; expected it on the host");
    state.arguments.emplace_back(piece.dtype, piece.shape);
  }
  const SubgraphCall call(subgraph_of(*graph_, binding_, splitting_.partial));
  state.values = call(concat(std::vector(pieces.begin(), pieces.end()), others_));
  return state;
}

PartialState SplitFormula::merge(const PartialState& earlier, const PartialState& later) const {
  const std::array lengths = {checked_length(earlier), checked_length(later)};
  if (lengths[0] > std::numeric_limits<int64_t>::max() - lengths[1]) throw ValueError("the lengths overflow 64 bits");
  const int64_t length = lengths[0] + lengths[1];
  const std::array values = {current_values(earlier), current_values(later)};
  PartialState both{.reductions = earlier.reductions, .function = function_};
  for (const int64_t axis : axes_)
    both.arguments.push_back(with_extent(earlier.arguments[both.arguments.size()], axis, length));

  for (const Splitting::Sweep& sweep : splitting_.sweeps) {
    const ReduceNode& reduce = reduction(sweep);
    const Dims& shape = binding_[graph_->nodes()[sweep.node].operands[0]].shape;
    const auto reduced_extents = [&](int64_t along, bool is_origin) {
      Dims extents;
      for (const int64_t axis : list_of(reduce.axes)) {
        const int64_t whole = is_origin ? 0 : shape[axis];
        extents.push_back(axis == sweep.axis ? along : whole);
      }
      return extents;
    };
    std::vector<Array> states;
    for (const int side : {0, 1}) {
      states = concat(states, slice(values[side], std::ssize(both.values), std::ssize(values_of(sweep))));
      if (!reduce.reducer.reads_position()) continue;
      states.back() = relocated(states.back(), reduced_extents(lengths[side], false),
                                reduced_extents(side * lengths[0], true), reduced_extents(length, false));
    }
    const SubgraphCall combine(combiner_of(*graph_, sweep.node));
    both.values = concat(both.values, combine(std::vector<View>(states.begin(), states.end())));
  }
  return both;
}

std::vector<Array> SplitFormula::finish(const PartialState& state) const {
  checked_length(state);
  Binding whole(concat(state.arguments, std::vector<Spec>(others_.begin(), others_.end())), binding_.scalars());
  if (!whole.extend(*graph_)) throw InternalError("a guard depends on the length of the axis");
  const SubgraphCall call(subgraph_of(*graph_, whole, splitting_.finish));
  const std::vector<Array> values = current_values(state);
  std::vector<View> inputs = others_;
  std::vector<View> exponents;
  for (auto next = values.begin(); const Splitting::Sweep& sweep : splitting_.sweeps) {
    const auto scalars_end = next + std::ssize(reduction(sweep).reducer.monoid.identity);
    const auto end = next + std::ssize(values_of(sweep));
    inputs.insert(inputs.end(), std::exchange(next, end), scalars_end);
    exponents.insert(exponents.end(), scalars_end, end);
  }
  return call(concat(inputs, exponents));
}

}  // namespace tilefold
