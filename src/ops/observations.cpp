#include "ops/observations.h"

#include <array>

#include "ops/trace.h"
#include "scalar/float_pairs.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr std::array<std::string_view, 7> kSummaryNames = {"sum", "mean", "var", "std", "min", "max", "count"};

/// A float is tested in the dtype that it is wanted in, so that the mask has lanes of the right size.
Value is_present(Value x, DType wanted) {
  return ~is_nan(cast(x, is_float(x.dtype) && is_float(wanted) ? wanted : compute_dtype(x.dtype)));
}

}  // namespace

std::string_view name_of(Summary summary) { return kSummaryNames.at(static_cast<size_t>(summary)); }

Summary summary_named(std::string_view name) {
  const auto* found = std::ranges::find(kSummaryNames, name);
  if (found == kSummaryNames.end()) fail<ValueError>("there is no summary '{}'", name);
  return static_cast<Summary>(found - kSummaryNames.begin());
}

Observations::Observations(const Tensor& x, const std::optional<Tensor>& where)
    : graph_(Trace::current().graph()), x_(Trace::current().term(x)), counts_(graph_.constant({DType::Bool, 1})) {
  if (!where) return;
  if (where->dtype() != DType::Bool) fail<TypeError>("where has dtype {}; expected bool", name_of(where->dtype()));
  counts_ = graph_.broadcast(Trace::current().term(*where), graph_.extents(x_), "where");
}

Term Observations::ones(DType dtype) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    const Value one = v[0].builder->constant(Number::from_double(dtype, 1));
    return select(is_present(v[0], dtype) & v[1], one, one.like(0));
  });
}

Term Observations::values(Number otherwise) const {
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    return select(is_present(v[0], otherwise.dtype) & v[1], cast(v[0], otherwise.dtype),
                  v[0].builder->constant(otherwise));
  });
}

bool Observations::has_long_digits() const { return is_integer(x_.dtype) && bytes_of(x_.dtype) == 8; }

Term Observations::rests() const {
  const Number nothing = Number::from_double(kWide, -0.0);
  if (!has_long_digits()) return graph_.constant(nothing);
  return graph_.inlined_map({x_, counts_}, [&](const Values& v) {
    return select(v[1], nearest_and_rest(split_integer(v[0])).low, v[0].builder->constant(nothing));
  });
}

Term ddof_of(Summary summary, const std::optional<Tensor>& ddof) {
  Graph& graph = Trace::current().graph();
  if (!ddof) return graph.constant({DType::Float64, 0});
  if (summary != Summary::Var && summary != Summary::Std) fail<TypeError>("a {} takes no ddof", name_of(summary));
  if (ddof->rank() != 0) fail<TypeError>("ddof has {} dimensions; expected a number", ddof->rank());
  return graph.cast(Trace::current().term(*ddof), DType::Float64);
}

Term bounded(const Tensor& number, std::string_view name, Term least, Term most, std::string_view expected) {
  Graph& graph = Trace::current().graph();
  const Term value = Trace::current().known_integer(number, name);
  graph.require({graph.map({least, value, most}, [](const Values& v) { return (v[0] <= v[1]) & (v[1] <= v[2]); }),
                 fmt::format("is given as {}; expected {}", name, expected), value});
  return value;
}

}  // namespace tilefold
