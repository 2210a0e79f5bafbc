#include "pieces.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/pieces.h"
#include "arrays.h"
#include "engine/error_context.h"
#include "fused.h"
#include "results.h"
#include "support/text.h"
#include "transforms/subgraph_bytes.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;
using Integers = std::vector<int64_t>;

struct BoundFormula {
  std::shared_ptr<const Graph> graph;
  Binding binding;
};

struct NamedSplitFormula {
  std::string name;
  SplitFormula formula;
};

std::vector<View> views_of(nb::handle arrays) {
  std::vector<View> views;
  for (const nb::handle array : arrays) {
    if (!is_array(array)) throw TypeError("expected NumPy arrays");
    views.emplace_back(view_of(array));
  }
  return views;
}

nb::list list_of_arrays(const std::vector<Array>& arrays) {
  nb::list list;
  for (const Array& array : arrays) list.append(array_sharing(array));
  return list;
}

nb::bytes python_bytes(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

/// Runs it without the GIL, and puts the name before any error.
template <class Work>
auto run_as(const std::string& name, const Work& work) try {
  decltype(work()) result;
  without_gil([&] { result = work(); });
  return result;
} catch (const Error&) {
  rethrow_naming(name);
}

nb::tuple numpy_dtypes(const std::vector<DType>& dtypes) {
  nb::list list;
  for (const DType dtype : dtypes) list.append(numpy_dtype(dtype));
  return nb::tuple(list);
}

void describe_sweep(const Graph& graph, const Node& node, nb::dict& fields) {
  const TravellingState state = state_between_pieces(graph, node.result.node);
  fields["state_dtypes"] = numpy_dtypes(state.dtypes());
  if (const auto* reduce = node.as<ReduceNode>()) {
    fields["kind"] = "reduce";
    fields["axes"] = tuple_of(list_of(reduce->axes));
    fields["is_ordered"] = !reduce->reducer.monoid.is_commutative;
    fields["has_positions"] = reduce->reducer.reads_position();
    fields["scaled_scalars"] = tuple_of(Dims(state.scaled_scalars()));
    return;
  }
  const ScanNode& scan = *node.as<ScanNode>();
  fields["kind"] = scan.window ? "window" : "scan";
  fields["axes"] = nb::make_tuple(scan.axis);
  fields["is_reversed"] = scan.is_reversed;
  if (scan.window) fields["halo"] = nb::make_tuple(scan.window->length - 1 - scan.window->lead, scan.window->lead);
  fields["carry_dtypes"] = numpy_dtypes(carry_between_pieces(graph, node.result.node).dtypes());
}

void describe_sort(const SortNode& sort, nb::dict& fields) {
  const auto* selection = std::get_if<Selection>(&sort.query);
  fields["kind"] = selection != nullptr ? "select" : "sort";
  fields["axes"] = tuple_of(list_of(sort.axes));
  if (const std::optional<Window> window = window_of(sort.query)) {
    fields["kind"] = "window";
    fields["halo"] = nb::make_tuple(window->length - 1 - window->lead, window->lead);
  }
  if (selection == nullptr) return;
  fields["has_gaps"] = selection->gaps != Selection::Gaps::None;
  fields["skips_gaps"] = selection->gaps == Selection::Gaps::Skipped;
}

/// The fields of `_dask.nodes.Node`.
nb::dict describe(const Node& node, const BoundFormula& bound) {
  const Binding::Bound& binding = bound.binding[node.result];
  nb::dict fields;
  fields["shape"] = tuple_of(binding.shape);
  fields["dtype"] = numpy_dtype(node.result.dtype);
  nb::list operands;
  for (const Term& operand : node.operands) {
    if (!node.is_host_scalar) operands.append(operand.node);
  }
  fields["operands"] = nb::tuple(operands);
  if (node.is_host_scalar) {
    fields["kind"] = "known";
  } else if (const auto* sort = node.as<SortNode>()) {
    describe_sort(*sort, fields);
  } else if (node.sweeps()) {
    describe_sweep(*bound.graph, node, fields);
  } else if (const auto* input = node.as<InputNode>()) {
    fields["kind"] = "input";
    fields["place"] = input->index;
  } else if (const auto* state = node.as<StateNode>()) {
    fields["kind"] = "state";
    fields["place"] = state->index;
  } else if (const auto* slide = node.as<SlideNode>()) {
    fields["kind"] = "slide";
    fields["axes"] = nb::make_tuple(slide->axis);
  } else if (const auto* joined = node.as<ConcatenateNode>()) {
    fields["kind"] = "concatenate";
    fields["axes"] = nb::make_tuple(joined->axis);
  } else if (const auto* gather = node.as<GatherNode>()) {
    fields["kind"] = "gather";
    fields["axes"] = tuple_of(gather->axes);
  } else if (binding.view) {
    fields["kind"] = node.as<BroadcastNode>() != nullptr ? "broadcast" : "view";
    fields["origin"] = tuple_of(binding.view->origin.hints());
    nb::list walks;
    for (const auto& [dimension, step] : binding.view->walks) walks.append(nb::make_tuple(dimension, step.hint()));
    fields["walks"] = nb::tuple(walks);
  } else if (node.as<MapNode>() != nullptr) {
    fields["kind"] = "map";
  } else if (node.as<RangeNode>() != nullptr) {
    fields["kind"] = "range";
  } else if (node.as<ReshapeNode>() != nullptr) {
    fields["kind"] = "reshape";
  } else {
    fields["kind"] = node.as<CustomNode>() != nullptr ? "custom" : "other";
  }
  return fields;
}

void bind_subgraphs(nb::module_& module) {
  nb::class_<SubgraphCall>(module, "Subgraph")
      .def("__call__",
           [](const SubgraphCall& call, const nb::sequence& inputs) {
             const std::vector<View> views = views_of(inputs);
             return list_of_arrays(run_as(call.name(), [&] { return call(views); }));
           })
      .def_prop_ro("code", [](const SubgraphCall& call) { return python_bytes(to_bytes(call.subgraph())); })
      .def("__init__", [](SubgraphCall* call, const nb::bytes& code) {
        new (call) SubgraphCall(subgraph_from({code.c_str(), code.size()}));
      });
  module.def(
      "relocated", [](nb::handle positions, const Integers& piece, const Integers& origin, const Integers& whole) {
        return array_sharing(relocated(views_of(nb::make_tuple(positions))[0], Dims(piece), Dims(origin), Dims(whole)));
      });

  nb::class_<BoundFormula>(module, "BoundFormula")
      .def("__init__",
           [](BoundFormula* self, const TracedFormula& formula, const nb::tuple& values) {
             new (self) BoundFormula{formula.graph(), binding_for(formula, values)};
           })
      .def("nodes",
           [](const BoundFormula& bound) {
             nb::list nodes;
             for (const Node& node : bound.graph->nodes()) nodes.append(describe(node, bound));
             return nodes;
           })
      .def("outputs",
           [](const BoundFormula& bound) {
             nb::list nodes;
             for (const Term& output : bound.graph->outputs()) nodes.append(output.node);
             return nodes;
           })
      .def("requirements",
           [](const BoundFormula& bound) {
             nb::list nodes;
             for (const Requirement& requirement : bound.graph->requirements()) nodes.append(requirement.holds.node);
             return nodes;
           })
      .def("subgraph",
           [](const BoundFormula& bound, const std::vector<int>& inputs, const std::vector<int>& continued,
              const std::vector<int>& roots, const std::vector<int>& checks, const std::vector<int>& scaled) {
             const SubgraphPlan plan{inputs, continued, roots, checks, {}, scaled};
             return new SubgraphCall(subgraph_of(*bound.graph, bound.binding, plan));
           })
      .def("ranker", [](const BoundFormula& bound,
                        int selection) { return new SubgraphCall(ranker_of(*bound.graph, selection)); })
      .def("combiner",
           [](const BoundFormula& bound, int sweep) { return new SubgraphCall(combiner_of(*bound.graph, sweep)); });
}

void bind_states(nb::module_& module) {
  const auto from_bytes = [](const nb::bytes& bytes) {
    return PartialState::from_bytes({bytes.c_str(), bytes.size()});
  };
  const auto as_bytes = [](const PartialState& state) { return python_bytes(state.to_bytes()); };
  nb::class_<PartialState>(module, "PartialState", "What a mergeable function has made of some pieces of its arrays.")
      .def_ro("arguments", &PartialState::arguments, "The specs of the pieces so far, end to end.")
      .def("to_bytes", as_bytes, "In a format that every later release reads.")
      .def_static("from_bytes", from_bytes, "data"_a)
      .def("__getstate__", as_bytes)
      .def("__setstate__",
           [=](PartialState& state, const nb::bytes& bytes) { new (&state) PartialState(from_bytes(bytes)); })
      .def("__repr__",
           [](const PartialState& state) { return fmt::format("<partial state of {}>", state.reductions); });

  module.def("examples_for", [](const std::string& name, const std::vector<Spec>& pieces, int64_t axis) {
    return run_as(name, [&] { return examples_for(pieces, axis); });
  });
  nb::class_<NamedSplitFormula>(module, "SplitFormula")
      .def(
          "__init__",
          [](NamedSplitFormula* self, const BoundFormula& bound, const nb::sequence& others, int64_t axis) {
            try {
              new (self) NamedSplitFormula{bound.graph->name(), {bound.graph, bound.binding, views_of(others), axis}};
            } catch (const Error&) {
              rethrow_naming(bound.graph->name());
            }
          },
          nb::keep_alive<1, 3>())
      .def("partial",
           [](const NamedSplitFormula& split, const nb::sequence& pieces) {
             const std::vector<View> views = views_of(pieces);
             return run_as(split.name, [&] { return split.formula.partial(views); });
           })
      .def("merge",
           [](const NamedSplitFormula& split, const PartialState& earlier, const PartialState& later) {
             return run_as(split.name, [&] { return split.formula.merge(earlier, later); });
           })
      .def("finish", [](const NamedSplitFormula& split, const PartialState& state) {
        return list_of_arrays(run_as(split.name, [&] { return split.formula.finish(state); }));
      });
}

}  // namespace

void bind_pieces(nb::module_& module) {
  bind_subgraphs(module);
  bind_states(module);
}

}  // namespace tilefold::python
