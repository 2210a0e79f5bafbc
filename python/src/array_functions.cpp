#include "array_functions.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "tensors.h"
#include "tilefold/tilefold.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;
using Optional = std::optional<Tensor>;
using IntegerList = std::vector<int64_t>;
using Parts = std::pair<Tensor, Tensor>;

// Each is only a name for its functions in Python.
struct Arrays {};
struct ComplexNumbers {};
struct Times {};

Dims dims_of(const IntegerList& numbers) { return std::span<const int64_t>(numbers); }
Complex complex_of(const Parts& z) { return {z.first, z.second}; }
Parts pair_of(const Complex& z) { return {z.real, z.imag}; }

Elementwise required_function(std::string_view name) {
  const std::optional<Elementwise> function = elementwise_named(name);
  if (!function) throw TypeError(std::string(name) + " is not compiled");
  return *function;
}

void bind_argument_types(nb::module_& module) {
  nb::enum_<Padding>(module, "Padding")
      .value("constant", Padding::Constant)
      .value("edge", Padding::Edge)
      .value("reflect", Padding::Reflect)
      .value("symmetric", Padding::Symmetric)
      .value("wrap", Padding::Wrap);
  nb::enum_<Update>(module, "Update")
      .value("replace", Update::Replace)
      .value("add", Update::Add)
      .value("multiply", Update::Multiply)
      .value("minimum", Update::Min)
      .value("maximum", Update::Max);
  nb::enum_<Side>(module, "Side").value("left", Side::Left).value("right", Side::Right);
  nb::class_<Interval>(module, "Interval")
      .def(nb::init<Optional, Optional, Tensor>(), "start"_a.none(), "stop"_a.none(), "step"_a);
  nb::class_<Indices>(module, "Indices")
      .def(
          "__init__",
          [](Indices* self, Tensors arrays, const IntegerList& axes, bool go_first) {
            new (self) Indices{std::move(arrays), dims_of(axes), go_first};
          },
          "arrays"_a, "axes"_a, "go_first"_a = false);
  nb::class_<Bins>(module, "Bins")
      .def(nb::init<Tensor, std::optional<Parts>, Optional>(), "count"_a, "range"_a.none(), "edges"_a.none());
}

void bind_building(nb::class_<Arrays>& arrays) {
  arrays.def_static("concatenate", named(concatenate))
      .def_static("stack", named(stack))
      .def_static("hstack", named(hstack))
      .def_static("vstack", named(vstack))
      .def_static("dstack", named(dstack))
      .def_static("column_stack", named(column_stack))
      .def_static("pad", named(+[](const Tensor& x, int64_t axis, int64_t before, int64_t after, Padding mode,
                                   const Parts& values) {
                    return pad(x, axis, {before, after, mode, values.first, values.second});
                  }))
      .def_static("roll", named(roll))
      .def_static("tile", named(tile))
      .def_static("repeat",
                  named(+[](const Tensor& x, const Tensor& count, int64_t axis) { return repeat(x, count, axis); }))
      .def_static("repeat_each", named(+[](const Tensor& x, const Tensor& counts, const Tensor& total, int64_t axis) {
                    return repeat(x, counts, total, axis);
                  }))
      .def_static("meshgrid", named(meshgrid))
      .def_static("sliding_windows", named(sliding_windows))
      .def_static("diagonal", named(diagonal))
      .def_static("diag", named(diag))
      .def_static("tril", named(tril))
      .def_static("triu", named(triu))
      .def_static("with_part", named(with_part))
      .def_static("gradient", named(gradient))
      .def_static("trapezoid", named(trapezoid))
      .def_static("polyval", named(polyval))
      .def_static("select", named(+[](const Tensors& conditions, const Tensors& choices, const Tensor& otherwise) {
                    return select(conditions, choices, otherwise);
                  }))
      .def_static("round", named(+[](const Tensor& x, int64_t decimals) { return round(x, decimals); }))
      .def_static("nan_to_num", named(nan_to_num), "x"_a, "nan"_a, "posinf"_a.none(), "neginf"_a.none())
      .def_static("isclose", named(isclose))
      .def_static("expect", named(expect));
}

void bind_indexing(nb::class_<Arrays>& arrays) {
  using Counted = std::pair<Tensor, Tensors>;
  arrays.def_static("take", named(+[](const Tensor& x, const Indices& indices) { return take(x, indices); }))
      .def_static("take_along_axis", named(take_along_axis))
      .def_static("scatter", named(scatter))
      .def_static("searchsorted", named(searchsorted))
      .def_static("digitize", named(digitize))
      .def_static("interp", named(interp), "x"_a, "xs"_a, "ys"_a, "left"_a.none(), "right"_a.none())
      .def_static("bincount", named(bincount), "x"_a, "length"_a, "weights"_a.none())
      .def_static("histogram", named(+[](const Tensor& x, const Bins& bins, const Optional& weights, bool is_density) {
                    const auto [counts, edges] = histogram(x, bins, {weights, is_density});
                    return Counted(counts, edges);
                  }),
                  "x"_a, "bins"_a, "weights"_a.none(), "is_density"_a)
      .def_static("histogramdd",
                  named(+[](const Tensors& x, const std::vector<Bins>& bins, const Optional& weights, bool is_density) {
                    const auto [counts, edges] = histogramdd(x, bins, {weights, is_density});
                    return Counted(counts, edges);
                  }),
                  "coordinates"_a, "bins"_a, "weights"_a.none(), "is_density"_a);
}

void bind_contractions(nb::class_<Arrays>& arrays) {
  arrays
      .def_static("einsum", named(+[](std::string_view subscripts, const Tensors& operands,
                                      const std::vector<IntegerList>& path) {
                    std::vector<Dims> steps(path.size());
                    std::ranges::transform(path, steps.begin(), dims_of);
                    return einsum(subscripts, operands, steps);
                  }))
      .def_static("tensordot",
                  named(+[](const Tensor& a, const Tensor& b, const IntegerList& a_axes, const IntegerList& b_axes) {
                    return tensordot(a, b, dims_of(a_axes), dims_of(b_axes));
                  }))
      .def_static("inner", named(inner))
      .def_static("kron", named(kron))
      .def_static("cross", named(cross))
      .def_static("cov",
                  named(+[](const Tensor& x, const Tensor& ddof, const Optional& frequencies, const Optional& weights) {
                    return cov(x, {ddof, frequencies, weights});
                  }),
                  "variables"_a, "ddof"_a, "frequencies"_a.none(), "weights"_a.none())
      .def_static("corrcoef", named(corrcoef));
}

void bind_encoded(nb::module_& module) {
  nb::class_<ComplexNumbers>(module, "ComplexNumbers")
      .def_static("apply", named(+[](std::string_view name, const std::vector<Parts>& operands) {
                    const Elementwise function = required_function(name);
                    if (!has_complex_form(function))
                      throw TypeError(std::string(name) + " of complex numbers is not compiled");
                    std::vector<Complex> numbers(operands.size());
                    std::ranges::transform(operands, numbers.begin(), complex_of);
                    return pair_of(tilefold::apply(function, numbers));
                  }))
      .def_static("prod", named(+[](const Parts& z, nb::handle axis, bool keepdims) {
                    return pair_of(prod(complex_of(z), axes_from(axis), keepdims));
                  }),
                  "z"_a, "axis"_a.none(), "keepdims"_a)
      .def_static("cumprod",
                  named(+[](const Parts& z, int64_t axis) { return pair_of(cumulative_prod(complex_of(z), axis)); }));
  nb::class_<Times>(module, "Times")
      .def_static("rescaled", named(times::rescaled))
      .def_static("month_of_day", named(times::month_of_day))
      .def_static("first_day_of_month", named(times::first_day_of_month))
      .def_static("apply", named(+[](std::string_view name, const Tensors& operands) {
                    return times::apply(required_function(name), operands);
                  }))
      .def_static("multiplied", named(times::multiplied))
      .def_static("divided", named(times::divided))
      .def_static("reduce", named(+[](std::string_view name, const Tensor& x, nb::handle axis, bool keepdims) {
                    return times::apply(reduction_named(name), x, axes_from(axis), keepdims);
                  }),
                  "name"_a, "x"_a, "axis"_a.none(), "keepdims"_a)
      .def_static("cumsum", named(times::cumulative_sum));
}

}  // namespace

void bind_array_functions(nb::module_& module) {
  bind_argument_types(module);
  nb::class_<Arrays> arrays(module, "Arrays");
  bind_building(arrays);
  bind_indexing(arrays);
  bind_contractions(arrays);
  bind_encoded(module);
}

}  // namespace tilefold::python
