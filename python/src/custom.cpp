#include "custom.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include <nanobind/stl/pair.h>
#include "arrays.h"
#include "engine/error_context.h"
#include "gil.h"
#include "graph/custom_definition.h"
#include "ops/custom.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "support/sequence.h"
#include "tensors.h"
#include "transforms/rewrite.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

struct Definition {
  std::shared_ptr<const CustomDefinition> op;
};

/// Plans hold the body, and may be dropped by any thread under any lock. So it holds no Python object, only a key.
TileBody interpreted_body(int64_t key) {
  return [key](Tile tile) {
    with_gil_as_caller([&] {
      nb::list views;
      for (const Array& array : tile) views.append(array_sharing(array));
      const nb::object call_body = nb::module_::import_("tilefold._functions.custom").attr("call_body");
      stopping_at_exit([&] { call_body(key, views); });
    });
  };
}

/// Python traces the gradient as a function of its own, which then joins the trace that asks for it.
CustomGradient interpreted_gradient(int64_t key) {
  return [key](const Tensors& inputs, const Tensors& results, const Tensors& cotangents) {
    const Tensors operands = concat(inputs, results, cotangents);
    Tensors arrays;
    Tensors numbers;
    nb::list examples;
    for (const Tensor& x : operands) {
      (x.is_weak() ? numbers : arrays).push_back(x);
      Number number = type_of(x).value.value_or(Number());
      examples.append(x.is_weak() ? new_scalar(number.dtype, &number.bits).attr("item")()
                                  : nb::cast(Spec(x.dtype(), shape_of(x))));
    }
    const nb::object trace_gradient = nb::module_::import_("tilefold._functions.custom").attr("trace_gradient");
    const auto [recording, is_given] = nb::cast<std::pair<Recording, std::vector<bool>>>(
        stopping_at_exit([&] { return trace_gradient(key, examples); }));
    const Tensors found = inlined(recording, arrays, numbers, Operation::of(cotangents[0])->trace());
    Cotangents gradients;
    for (size_t next = 0; const bool exists : is_given)
      gradients.push_back(exists ? std::optional(found[next++]) : std::nullopt);
    return gradients;
  };
}

std::vector<DType> dtypes_from(const nb::tuple& dtypes) {
  std::vector<DType> all;
  for (const nb::handle dtype : dtypes) all.push_back(dtype_from(dtype));
  return all;
}

CustomArgs args_from(const nb::dict& options) {
  return {.name = nb::cast<std::string>(options["name"]),
          .reduction = nb::cast<std::string>(options["reduction"]),
          .in_dtypes = dtypes_from(nb::cast<nb::tuple>(options["in_dtypes"])),
          .out_dtypes = dtypes_from(nb::cast<nb::tuple>(options["out_dtypes"])),
          .side_effects = nb::cast<bool>(options["side_effects"]),
          .scratch_bytes = nb::cast<int64_t>(options["scratch_bytes"]),
          .sync_slots = nb::cast<int64_t>(options["sync_slots"]),
          .in_place = nb::cast<std::map<int64_t, int64_t>>(options["in_place"]),
          .bind = nb::cast<bool>(options["bind"]),
          .check = nb::cast<bool>(options["check"]),
          .cuda = nb::cast<std::string>(options["cuda"]),
          .ascend = nb::cast<std::string>(options["ascend"])};
}

/// The body is the C function at `address`, or else the Python function that `key` finds, or else there is none.
Definition define(const std::optional<std::string>& signature, const nb::dict& options,
                  std::optional<uintptr_t> address, int64_t key, bool is_interpreted) try {
  CustomArgs args = args_from(options);
  if (!options["gradient"].is_none()) args.gradient = interpreted_gradient(key);
  TileBody body = is_interpreted ? interpreted_body(key) : TileBody();
  if (address) body = body_of(std::bit_cast<TileFunction>(*address), args);
  const auto op = std::make_shared<CustomDefinition>(signature, std::move(body), args);
  op->is_interpreted = is_interpreted;
  return {op};
} catch (const Error&) {
  rethrow_naming(nb::cast<std::string>(options["name"]));
}

Tensors apply_to(const Definition& definition, const Tensors& inputs) {
  const std::string caller = current_trace().name();
  try {
    return apply(definition.op, inputs);
  } catch (const Error&) {
    if (caller == definition.op->args.name) throw;
    rethrow_naming(caller);
  }
}

}  // namespace

void bind_custom(nb::module_& module) {
  nb::class_<Definition>(module, "CustomDefinition")
      .def_static("define", define, "signature"_a.none(), "options"_a, "address"_a.none(), "key"_a, "is_interpreted"_a)
      .def_prop_ro("result_count", [](const Definition& definition) { return definition.op->results.size(); })
      .def("apply", apply_to);
}

}  // namespace tilefold::python
