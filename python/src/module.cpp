#define TILEFOLD_DEFINES_NUMPY_API

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <bit>

#include "arguments.h"
#include "array_functions.h"
#include "arrays.h"
#include "custom.h"
#include "deferred/binding.h"
#include "devices.h"
#include "engine/settings.h"
#include "errors.h"
#include "fused.h"
#include "gil.h"
#include "gpu_arrays.h"
#include "gradients.h"
#include "inspection.h"
#include "pieces.h"
#include "reductions.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"
#include "series.h"
#include "support/text.h"
#include "tensors.h"
#include "tilefold/tilefold.h"
#include "xla_call.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

void bind_spec(nb::module_& module) {
  nb::class_<Spec>(module, "Spec", "The shape, dtype and strides of an array, without its data.")
      .def(
          "__init__",
          [](Spec* self, const nb::sequence& extents, nb::handle dtype) {
            Dims shape;
            for (const nb::handle extent : extents) shape.push_back(int64_from(extent, "an extent"));
            new (self) Spec(dtype_from(dtype), shape);
          },
          "shape"_a, "dtype"_a)
      .def_static(
          "of",
          [](nb::handle array) -> Spec {
            if (!is_array(array)) throw TypeError("expected a NumPy array");
            return view_of(array);
          },
          "array"_a)
      .def_prop_ro("shape", [](const Spec& spec) { return tuple_of(spec.shape); })
      .def_prop_ro("strides", [](const Spec& spec) { return tuple_of(spec.stride_bytes); })
      .def_prop_ro("dtype", [](const Spec& spec) { return numpy_dtype(spec.dtype); })
      .def("__repr__",
           [](const Spec& spec) { return fmt::format("spec({}, '{}')", tuple_text(spec.shape), name_of(spec.dtype)); });
}

void bind_options(nb::module_& module) {
  const auto construct = [](Options* self, nb::handle threads, std::optional<std::string_view> backend,
                            const std::optional<Platform>& platform, nb::handle block_length) {
    const auto count = [](nb::handle value, std::string_view name) {
      return value.is_none() ? std::nullopt : std::optional(int64_from(value, name));
    };
    const Options options{.threads = count(threads, "threads"),
                          .backend = backend ? std::optional(backend_named(*backend)) : std::nullopt,
                          .platform = platform,
                          .block_length = count(block_length, "block_length")};
    validate(options);
    new (self) Options(options);
  };
  nb::class_<Options>(module, "Options")
      .def("__init__", construct, "threads"_a.none(), "backend"_a.none(), "platform"_a.none(), "block_length"_a.none());
  module.def("set_options", set_options, "options"_a);
  module.def("restore_thread_options", replace_thread_options, "options"_a);
  module.def(
      "change_thread_options",
      [](const Options& changes) {
        Options previous = thread_options();
        replace_thread_options(overlaid(previous, changes));
        return previous;
      },
      "changes"_a);
  module.def("ask_for_huge_pages", ask_for_huge_pages);
  module.def("borrow_team", [](uintptr_t parallel, uintptr_t thread_number) {
    borrow_team(std::bit_cast<OpenMpTeam>(std::array{parallel, thread_number}));
  });
}

void bind_cache(nb::module_& module) {
  nb::class_<CacheInfo>(module, "CacheInfo")
      .def_ro("compilations", &CacheInfo::compilations, "Kernels that this process has compiled.")
      .def_ro("disk_hits", &CacheInfo::disk_hits, "Kernels that it loaded from the disk cache instead.")
      .def_ro("plans", &CacheInfo::plans, "Plans held in memory.")
      .def_prop_ro(
          "directory", [](const CacheInfo& info) { return owned(PyUnicode_DecodeFSDefault(info.directory.c_str())); },
          "The disk cache; empty if there is none.")
      .def_ro("tunings", &CacheInfo::tunings, "The records in this machine's tuning file.")
      .def_prop_ro("tuning_file",
                   [](const CacheInfo& info) { return owned(PyUnicode_DecodeFSDefault(info.tuning_file.c_str())); })
      .def("__repr__", [](const CacheInfo& info) {
        return fmt::format("CacheInfo(compilations={}, disk_hits={}, plans={})", info.compilations, info.disk_hits,
                           info.plans);
      });
  module.def("cache_info", cache_info, "How many kernels were compiled or loaded, and where they are kept.");
  module.def("clear_tunings", clear_tunings, "Forgets what `tune` has found on this machine.");
  module.def(
      "clear_cache", [] { without_gil(clear_cache); },
      "Forgets all plans and kernels, on disk too, and frees spare memory.");
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_core, module) {  // NOLINT: the macro's expansion is nanobind's.
  using namespace tilefold::python;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  set_up_gil();
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    // It is no C++ exception, but Python ending a daemon thread outside any `stopping_at_exit`.
    if (!error) sleep_forever();
    raise_in_python(error);
  });
  // Objects that a daemon thread still holds at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  module.attr("__version__") = TILEFOLD_VERSION;
  bind_arrays(module);
  bind_spec(module);
  bind_inspection(module);
  bind_options(module);
  bind_cache(module);
  bind_reductions(module);
  bind_tensors(module);
  bind_array_functions(module);
  bind_series(module);
  bind_fused(module);
  bind_gradients(module);
  bind_xla_call(module);
  bind_pieces(module);
  bind_custom(module);
  bind_devices(module);
  bind_gpu_arrays(module);
  deferred::bind_deferred(module);
}
