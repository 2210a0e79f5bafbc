#include "custom.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "arrays.h"
#include "engine/error_context.h"
#include "gil.h"
#include "graph/custom_definition.h"
#include "ops/custom.h"
#include "tensors.h"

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
                  std::optional<uintptr_t> address, std::optional<int64_t> key) try {
  const CustomArgs args = args_from(options);
  TileBody body = key ? interpreted_body(*key) : TileBody();
  if (address) body = body_of(std::bit_cast<TileFunction>(*address), args);
  const auto op = std::make_shared<CustomDefinition>(signature, std::move(body), args);
  op->is_interpreted = key.has_value();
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
      .def_static("define", define, "signature"_a.none(), "options"_a, "address"_a.none(), "key"_a.none())
      .def_prop_ro("result_count", [](const Definition& definition) { return definition.op->results.size(); })
      .def("apply", apply_to);
}

}  // namespace tilefold::python
