#include "series.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "gil.h"
#include "ops/fills.h"
#include "tensors.h"
#include "tilefold/series.h"
#include "tilefold/sorting.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;
using Maybe = std::optional<Tensor>;
using Parameters = BasicParameters<Tensor>;

Tensor summary_along(std::string_view summary, const Tensor& x, nb::handle axis, bool keepdims, bool skips_nan,
                     const Maybe& ddof, const Maybe& where, const Parameters& with) {
  return summarize(summary_named(summary), x,
                   {.axis = axes_from(axis),
                    .keepdims = keepdims,
                    .ddof = ddof,
                    .where = where,
                    .skips_nan = skips_nan,
                    .with = with});
}

/// The values and their positions.
Tensors sort_along(const Tensor& x, const Maybe& k, nb::handle axis, bool descending, const Maybe& where) {
  const BasicSortArgs<Tensor> args{.axis = int64_from(axis, "axis"), .descending = descending, .where = where};
  if (!k) return {sort(x, args), argsort(x, args)};
  const auto [values, positions] = top_k(x, *k, {.axis = args.axis, .largest = descending, .where = where});
  return {values, positions};
}

Tensors partition_along(const Tensor& x, const Tensor& kth, int64_t axis) {
  return {partition(x, kth, axis), argpartition(x, kth, axis)};
}

Tensor move(std::string_view summary, const Tensor& x, const Tensor& window, const Maybe& min_count, nb::handle axis,
            const Maybe& ddof, bool center, const Maybe& where, const Parameters& with) {
  return moving(summary_named(summary), x, window,
                {.min_count = min_count,
                 .axis = int64_from(axis, "axis"),
                 .ddof = ddof,
                 .center = center,
                 .where = where,
                 .with = with});
}

Tensors move_with(const nb::callable& combine, const Tensors& x, const Tensors& identity, const Tensor& window,
                  nb::handle axis, bool center) {
  const Combine call = [&](const Tensors& a, const Tensors& b) {
    return nb::cast<Tensors>(stopping_at_exit([&] { return combine(a, b); }));
  };
  return move_reduce(call, x, identity, window, {.axis = int64_from(axis, "axis"), .center = center});
}

Tensor decay(std::string_view summary, const Tensor& x, const Tensor& alpha, nb::handle axis, const Maybe& min_weight,
             bool adjust, const Maybe& ddof, const Parameters& with) {
  return decaying(
      summary_named(summary), x, alpha,
      {.axis = int64_from(axis, "axis"), .min_weight = min_weight, .adjust = adjust, .ddof = ddof, .with = with});
}

Tensor fill(const Tensor& x, const Maybe& limit, nb::handle axis, bool reverse) {
  return fill_gaps(x, {.limit = limit, .axis = int64_from(axis, "axis"), .reverse = reverse});
}

Tensors fill_integers(const Tensor& x, const Tensor& is_gap, const Maybe& limit, nb::handle axis, bool reverse,
                      bool must_fill_all) {
  const Filled filled =
      fill_masked(x, is_gap, {.limit = limit, .axis = int64_from(axis, "axis"), .reverse = reverse}, must_fill_all);
  return {filled.values, filled.is_gap};
}

Tensor group(std::string_view summary, const Tensor& x, const Tensor& labels, nb::handle num_groups, nb::handle axis,
             const Maybe& ddof, const Maybe& where, const Parameters& with) {
  const auto groups = num_groups.is_none() ? std::nullopt : std::optional(int64_from(num_groups, "num_groups"));
  return grouped(summary_named(summary), x, labels,
                 {.num_groups = groups, .axis = axes_from(axis), .ddof = ddof, .where = where, .with = with});
}

Tensor sums_in_groups(const Tensor& x, const Tensor& labels, nb::handle axis, const Maybe& where) {
  return group_cumsum(x, labels, {.axis = int64_from(axis, "axis"), .where = where});
}

}  // namespace

void bind_series(nb::module_& module) {
  nb::class_<Parameters>(module, "Parameters")
      .def(
          "__init__",
          [](Parameters* self, const Maybe& y, const Maybe& q, std::string_view method, bool bias, bool fisher) {
            new (self) Parameters{y, q, quantile_method_named(method), bias, fisher};
          },
          "y"_a.none(), "q"_a.none(), "method"_a, "bias"_a, "fisher"_a);
  module.def("summarize", named(summary_along), "summary"_a, "x"_a, "axis"_a.none(), "keepdims"_a, "skips_nan"_a,
             "ddof"_a.none(), "where"_a.none(), "parameters"_a);
  module.def("sort_along", named(sort_along), "x"_a, "k"_a.none(), "axis"_a.none(), "descending"_a, "where"_a.none());
  module.def("partition_along", named(partition_along), "x"_a, "kth"_a, "axis"_a);
  module.def("group_cumsum", named(sums_in_groups), "x"_a, "labels"_a, "axis"_a.none(), "where"_a.none());
  module.def("moving", named(move), "summary"_a, "x"_a, "window"_a, "min_count"_a.none(), "axis"_a.none(),
             "ddof"_a.none(), "center"_a, "where"_a.none(), "parameters"_a);
  module.def("move_reduce", named(move_with), "combine"_a, "x"_a, "identity"_a, "window"_a, "axis"_a.none(),
             "center"_a);
  module.def("decaying", named(decay), "summary"_a, "x"_a, "alpha"_a, "axis"_a.none(), "min_weight"_a.none(),
             "adjust"_a, "ddof"_a.none(), "parameters"_a);
  module.def("fill_gaps", named(fill), "x"_a, "limit"_a.none(), "axis"_a.none(), "reverse"_a);
  module.def("fill_masked", named(fill_integers), "x"_a, "is_gap"_a, "limit"_a.none(), "axis"_a.none(), "reverse"_a,
             "must_fill_all"_a);
  module.def("grouped", named(group), "summary"_a, "x"_a, "labels"_a, "num_groups"_a.none(), "axis"_a.none(),
             "ddof"_a.none(), "where"_a.none(), "parameters"_a);
}

}  // namespace tilefold::python
