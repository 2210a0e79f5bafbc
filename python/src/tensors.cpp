#include "tensors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "arrays.h"
#include "engine/formula.h"
#include "gil.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "runtime/float_mode.h"
#include "tilefold/normalize.h"
#include "tilefold/scan.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;
using Maybe = std::optional<Tensor>;

constinit thread_local Trace* innermost_trace = nullptr;

Number required_number(nb::handle value) {
  const std::optional<Number> number = number_from(value);
  if (!number) throw TypeError("expected a number of at most 64 bits");
  return *number;
}

Tensor constant(nb::handle value) {
  return constant_tensor(required_number(value), is_weak(value), current_trace().log());
}

Tensor scalar(nb::handle value) {
  const Tensor weak = current_trace().scalar(required_number(value));
  return is_weak(value) ? weak : astype(weak, weak.dtype());
}

Tensor input(const std::string& name, nb::handle array) {
  return current_trace().input(name, is_array(array) ? view_of(array) : nb::cast<Spec>(array));
}

Tensor elementwise(std::string_view name, const Tensors& operands) {
  const std::optional<Elementwise> function = elementwise_named(name);
  if (!function) throw TypeError("there is no such function");
  return apply(*function, operands);
}

/// `options` has the arguments that are not tensors.
Tensor reduction(std::string_view name, const nb::dict& options, const Maybe& where, const Maybe& initial,
                 const Maybe& correction, const Maybe& min_count, const Maybe& ord) {
  const Reduction kind = reduction_named(name);
  const Arguments arguments(info_of(kind), options);
  ReduceArgs args;
  arguments.convert_into(args);
  return apply(kind, nb::cast<Tensor>(arguments[Arguments::X]),
               {.axis = args.axis,
                .keepdims = args.keepdims,
                .where = where,
                .dtype = args.dtype,
                .initial = initial,
                .correction = correction,
                .min_count = min_count,
                .ord = ord});
}

Tensors reduce_with(const nb::callable& combine, const Tensors& x, const Tensors& identity, nb::handle axis,
                    bool keepdims, bool is_commutative) {
  const Combine call = [&](const Tensors& a, const Tensors& b) {
    return nb::cast<Tensors>(stopping_at_exit([&] { return combine(a, b); }));
  };
  return reduce(call, x, identity, axes_from(axis), keepdims, is_commutative);
}

Tensors scan_with(const nb::callable& combine, const Tensors& x, nb::handle axis, bool reverse) {
  const Combine call = [&](const Tensors& a, const Tensors& b) {
    return nb::cast<Tensors>(stopping_at_exit([&] { return combine(a, b); }));
  };
  return scan(call, x, int64_from(axis, "axis"), reverse);
}

Tensors cumulative(const Tensor& x, std::string_view name, nb::handle axis, nb::handle dtype, const Maybe& where,
                   const Maybe& reset, const Maybe& initial, bool reverse, bool exclusive, bool has_indices) {
  TensorScanArgs args{.reverse = reverse, .exclusive = exclusive, .where = where, .reset = reset, .initial = initial};
  if (!axis.is_none()) args.axis = int64_from(axis, "axis");
  if (!dtype.is_none()) args.dtype = dtype_from(dtype);
  const Cumulative kind = cumulative_named(name);
  if (!has_indices) return {apply(kind, x, args)};
  const auto [values, indices] = with_indices(kind, x, args);
  return {values, indices};
}

Tensor recurrence(const Tensor& a, const Tensor& b, nb::handle axis, const Maybe& initial, bool reverse) {
  return linear_recurrence(a, b, {.axis = int64_from(axis, "axis"), .reverse = reverse, .initial = initial});
}

template <Tensor (*Function)(const Tensor&, const Axes&)>
Tensor along(const Tensor& x, nb::handle axis) {
  return Function(x, axes_from(axis));
}

template <Tensor (*Function)(const Tensor&, const SoftmaxArgs<Tensor>&)>
Tensor soft(const Tensor& x, nb::handle axis, const Maybe& where) {
  return Function(x, {.axis = axes_from(axis), .where = where});
}

template <Tensor (*Function)(const Tensor&, const NormArgs<Tensor, Tensor>&)>
Tensor norm(const Tensor& x, nb::handle axis, const Maybe& weight, const Maybe& bias, const Tensor& eps) {
  return Function(x, {.axis = axes_from(axis), .weight = weight, .bias = bias, .eps = eps});
}

std::unique_ptr<TracedFormula> record_function(const std::string& name, const nb::callable& body) {
  const Recording recording = record_operations(name, body);
  try {
    return std::make_unique<TracedFormula>(recording);
  } catch (const Error&) {
    rethrow_naming(name);
  }
}

}  // namespace

Recording record_operations(const std::string& name, const nb::callable& body) {
  Trace trace(name);
  const auto restore = [outer = std::exchange(innermost_trace, &trace)](Trace*) { innermost_trace = outer; };
  const std::unique_ptr<Trace, decltype(restore)> scope(&trace, restore);
  const auto results = nb::cast<Tensors>(stopping_at_exit(body));
  try {
    return std::move(trace).finish(results);
  } catch (const Error&) {
    rethrow_naming(name);
  }
}

Trace* active_trace() { return innermost_trace; }

Trace& current_trace() {
  if (innermost_trace == nullptr) throw TypeError("a traced array is used outside the fused function that made it");
  return *innermost_trace;
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", [](const Tensor& x) { return numpy_dtype(x.dtype()); })
      .def_prop_ro("rank", &Tensor::rank)
      .def_prop_ro("is_weak", &Tensor::is_weak)
      .def_prop_ro("is_known", &Tensor::is_known)
      .def("value", &Tensor::value)
      .def("extent", named(+[](const Tensor& x, int64_t axis) { return x.extent(axis); }))
      .def_static("constant", named(constant))
      .def_static("scalar", named(scalar))
      .def_static("input", named(input))
      .def_static("elementwise", named(elementwise))
      .def_static("reduction", named(reduction), "name"_a, "options"_a, "where"_a = nb::none(),
                  "initial"_a = nb::none(), "correction"_a = nb::none(), "min_count"_a = nb::none(),
                  "ord"_a = nb::none())
      .def_static("reduce", named(reduce_with), "combine"_a, "x"_a, "identity"_a, "axis"_a.none(), "keepdims"_a,
                  "is_commutative"_a)
      .def_static("scan", named(scan_with), "combine"_a, "x"_a, "axis"_a.none(), "reverse"_a)
      .def("cumulative", named(cumulative), "name"_a, "axis"_a.none(), "dtype"_a.none(), "where"_a.none(),
           "reset"_a.none(), "initial"_a.none(), "reverse"_a, "exclusive"_a, "has_indices"_a)
      .def("linear_recurrence", named(recurrence), "b"_a, "axis"_a.none(), "initial"_a.none(), "reverse"_a)
      .def("astype", named(+[](const Tensor& x, nb::handle dtype) { return astype(x, dtype_from(dtype)); }))
      .def("unrounded_as", named(+[](const Tensor& x, nb::handle dtype) { return unrounded_as(x, dtype_from(dtype)); }))
      .def("arange", named(arange))
      .def("transpose", named(+[](const Tensor& x, nb::handle axes) { return transpose(x, axes_from(axes).list); }))
      .def("expand_dims", named(along<expand_dims>))
      .def("squeeze", named(along<squeeze>), "axis"_a.none())
      .def("reshape", named(reshape))
      .def("broadcast_to", named(+[](const Tensor& x, const Tensors& shape) { return broadcast_to(x, shape); }))
      .def("slice",
           named(+[](const Tensor& x, int64_t axis, const Maybe& start, const Maybe& stop, const Tensor& step) {
             return slice(x, axis, start, stop, step);
           }),
           "axis"_a, "start"_a.none(), "stop"_a.none(), "step"_a)
      .def("pick", named(pick))
      .def("where", named(+[](const Tensor& x, const Tensor& a, const Tensor& b) { return where(x, a, b); }))
      .def("clip", named(clip), "least"_a.none(), "most"_a.none())
      .def("matmul", named(+[](const Tensor& a, const Tensor& b) { return matmul(a, b); }))
      .def("softmax", named(soft<softmax>), "axis"_a.none(), "where"_a.none())
      .def("log_softmax", named(soft<log_softmax>), "axis"_a.none(), "where"_a.none())
      .def("layer_norm", named(norm<layer_norm>), "axis"_a.none(), "weight"_a.none(), "bias"_a.none(), "eps"_a)
      .def("rms_norm", named(norm<rms_norm>), "axis"_a.none(), "weight"_a.none(), "bias"_a.none(), "eps"_a);
  nb::class_<TracedFormula>(module, "Formula", nb::dynamic_attr()).def_prop_ro("identity", [](const TracedFormula& x) {
    return nb::bytes(x.identity().data(), x.identity().size());
  });
  module.def("record", record_function);
  module.def("has_elementwise", [](std::string_view name) { return elementwise_named(name).has_value(); });
}

}  // namespace tilefold::python
