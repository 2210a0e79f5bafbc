#include "series.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "gil.h"
#include "ops/fills.h"
#include "tensors.h"
#include "tilefold/series.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;
using Maybe = std::optional<Tensor>;

Tensor move(std::string_view summary, const Tensor& x, const Tensor& window, const Maybe& min_count, nb::handle axis,
            const Maybe& ddof, bool center, const Maybe& where) {
  return moving(
      summary_named(summary), x, window,
      {.min_count = min_count, .axis = int64_from(axis, "axis"), .ddof = ddof, .center = center, .where = where});
}

Tensors move_with(const nb::callable& combine, const Tensors& x, const Tensors& identity, const Tensor& window,
                  nb::handle axis, bool center) {
  const Combine call = [&](const Tensors& a, const Tensors& b) {
    return nb::cast<Tensors>(stopping_at_exit([&] { return combine(a, b); }));
  };
  return move_reduce(call, x, identity, window, {.axis = int64_from(axis, "axis"), .center = center});
}

Tensor decay(const Tensor& x, const Tensor& alpha, nb::handle axis, const Maybe& min_weight) {
  return move_exp_mean(x, alpha, {.axis = int64_from(axis, "axis"), .min_weight = min_weight});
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
             const Maybe& ddof, const Maybe& where) {
  const auto groups = num_groups.is_none() ? std::nullopt : std::optional(int64_from(num_groups, "num_groups"));
  return grouped(summary_named(summary), x, labels,
                 {.num_groups = groups, .axis = axes_from(axis), .ddof = ddof, .where = where});
}

}  // namespace

void bind_series(nb::module_& module) {
  module.def("moving", named(move), "summary"_a, "x"_a, "window"_a, "min_count"_a.none(), "axis"_a.none(),
             "ddof"_a.none(), "center"_a, "where"_a.none());
  module.def("move_reduce", named(move_with), "combine"_a, "x"_a, "identity"_a, "window"_a, "axis"_a.none(),
             "center"_a);
  module.def("move_exp_mean", named(decay), "x"_a, "alpha"_a, "axis"_a.none(), "min_weight"_a.none());
  module.def("fill_gaps", named(fill), "x"_a, "limit"_a.none(), "axis"_a.none(), "reverse"_a);
  module.def("fill_masked", named(fill_integers), "x"_a, "is_gap"_a, "limit"_a.none(), "axis"_a.none(), "reverse"_a,
             "must_fill_all"_a);
  module.def("grouped", named(group), "summary"_a, "x"_a, "labels"_a, "num_groups"_a.none(), "axis"_a.none(),
             "ddof"_a.none(), "where"_a.none());
}

}  // namespace tilefold::python
