#include "ops/trace.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// `make` takes the graph and the term of `x`.
template <class Make>
Tensor view_of(const Tensor& x, const Make& make) {
  Trace& trace = Trace::current();
  return trace.result(make(trace.graph(), trace.term(x)), x.dtype());
}

Term known(const Tensor& integer, std::string_view what) { return Trace::current().known_integer(integer, what); }

Terms known_extents(const Tensors& shape) {
  Terms extents;
  for (const Tensor& extent : shape) extents.push_back(known(extent, "an extent"));
  return extents;
}

}  // namespace

Tensor arange(const Tensor& length) {
  Trace& trace = Trace::current();
  return trace.result(trace.graph().range(known(length, "the length of a range")), DType::Int64);
}

Tensor transpose(const Tensor& x, const Dims& axes) {
  if (axes.size() != x.rank())
    fail<ValueError>("the axes {} do not match an array of {} dimensions", tuple_text(axes), x.rank());
  normalize_axes(axes, x.rank());
  Dims dimensions;
  for (const int64_t axis : axes) dimensions.push_back(normalize_axis(axis, x.rank()));
  return view_of(x, [&](Graph& graph, Term term) { return graph.arrange(term, dimensions); });
}

Tensor expand_dims(const Tensor& x, const Axes& axes) {
  if (axes.all) throw TypeError("expand_dims needs an axis");
  Dims dimensions;
  while (dimensions.size() < x.rank() + axes.list.size()) dimensions.push_back(IndexingMap::kNone);
  const AxisSet added = normalize_axes(axes, dimensions.size());
  for (int64_t axis = 0, next = 0; axis < dimensions.size(); ++axis) {
    if (!added[axis]) dimensions[axis] = next++;
  }
  return view_of(x, [&](Graph& graph, Term term) { return graph.arrange(term, dimensions); });
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  AxisSet dropped = normalize_axes(axes, x.rank());
  return view_of(x, [&](Graph& graph, Term term) {
    for (int64_t axis = 0; axes.all && axis < term.rank; ++axis) {
      const Term is_one = graph.map({graph.extent(term, axis)}, [](const Values& v) { return v[0] == 1; });
      dropped[axis] = Trace::current().value(is_one).bits != 0;
    }
    return graph.without_axes(term, dropped);
  });
}

Tensor reshape(const Tensor& x, const Tensors& shape) {
  return view_of(x, [&](Graph& graph, Term term) { return graph.reshape(term, known_extents(shape)); });
}

Tensor broadcast_to(const Tensor& x, const Tensors& shape, const std::string& name) {
  return view_of(x, [&](Graph& graph, Term term) { return graph.broadcast(term, known_extents(shape), name); });
}

Tensor slice(const Tensor& x, int64_t axis, const std::optional<Tensor>& start, const std::optional<Tensor>& stop,
             const Tensor& step) {
  const auto bound = [](const std::optional<Tensor>& given) {
    return given ? std::optional(known(*given, "the bound of a slice")) : std::nullopt;
  };
  return view_of(x, [&](Graph& graph, Term term) {
    const std::optional<Term> first = bound(start);
    const std::optional<Term> end = bound(stop);
    return graph.slice(term, normalize_axis(axis, term.rank), first, end, known(step, "the step of a slice"));
  });
}

Tensor pick(const Tensor& x, int64_t axis, const Tensor& index) {
  return view_of(x, [&](Graph& graph, Term term) {
    return graph.pick(term, normalize_axis(axis, term.rank), known(index, "an index"));
  });
}

}  // namespace tilefold
