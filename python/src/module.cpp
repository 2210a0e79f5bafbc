#define TILEFOLD_DEFINES_NUMPY_API

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "arrays.h"
#include "engine/settings.h"
#include "errors.h"
#include "fused.h"
#include "reductions.h"
#include "support/text.h"
#include "tensors.h"
#include "tilefold/tilefold.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

nb::tuple tuple_of(const Dims& dims) { return nb::tuple(nb::cast(std::vector(dims.begin(), dims.end()))); }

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
            if (!PyArray_Check(array.ptr())) throw TypeError("expected a NumPy array");
            return view_of(array);
          },
          "array"_a)
      .def_prop_ro("shape", [](const Spec& spec) { return tuple_of(spec.shape); })
      .def_prop_ro("strides", [](const Spec& spec) { return tuple_of(spec.stride_bytes); })
      .def_prop_ro("dtype", [](const Spec& spec) { return numpy_dtype(spec.dtype); })
      .def("__repr__",
           [](const Spec& spec) { return fmt::format("spec({}, '{}')", tuple_text(spec.shape), name_of(spec.dtype)); });
}

void bind_platform(nb::module_& module) {
  const auto construct = [](Platform* self, nb::handle cores, nb::handle local_bytes, nb::handle block_bytes,
                            nb::handle cache_line_bytes, nb::handle vector_bytes, nb::handle tree_bytes,
                            nb::handle min_core_bytes, bool is_cpu, nb::handle max_chain, nb::handle spare_buffers,
                            std::vector<std::string> vector_ops) {
    const Platform platform{.cores = int64_from(cores, "cores"),
                            .local_bytes = int64_from(local_bytes, "local_bytes"),
                            .block_bytes = int64_from(block_bytes, "block_bytes"),
                            .cache_line_bytes = int64_from(cache_line_bytes, "cache_line_bytes"),
                            .vector_bytes = int64_from(vector_bytes, "vector_bytes"),
                            .tree_bytes = int64_from(tree_bytes, "tree_bytes"),
                            .min_core_bytes = int64_from(min_core_bytes, "min_core_bytes"),
                            .is_cpu = is_cpu,
                            .max_chain = int64_from(max_chain, "max_chain"),
                            .spare_buffers = int64_from(spare_buffers, "spare_buffers"),
                            .vector_ops = std::move(vector_ops)};
    platform.validate();
    new (self) Platform(platform);
  };
  nb::class_<Platform>(module, "Platform", "What the planner knows of a processor.")
      .def("__init__", construct, nb::kw_only(), "cores"_a, "local_bytes"_a, "block_bytes"_a, "cache_line_bytes"_a,
           "vector_bytes"_a, "tree_bytes"_a = 0, "min_core_bytes"_a = 0, "is_cpu"_a = false,
           "max_chain"_a = Platform().max_chain, "spare_buffers"_a = Platform().spare_buffers,
           "vector_ops"_a = nb::tuple())
      .def_static("named", &Platform::named, "name"_a)
      .def_ro("name", &Platform::name)
      .def_ro("cores", &Platform::cores)
      .def_ro("local_bytes", &Platform::local_bytes)
      .def_ro("block_bytes", &Platform::block_bytes)
      .def_ro("cache_line_bytes", &Platform::cache_line_bytes)
      .def_ro("vector_bytes", &Platform::vector_bytes)
      .def_ro("tree_bytes", &Platform::tree_bytes)
      .def_ro("min_core_bytes", &Platform::min_core_bytes)
      .def_ro("is_cpu", &Platform::is_cpu)
      .def_ro("max_chain", &Platform::max_chain)
      .def_ro("spare_buffers", &Platform::spare_buffers)
      .def_ro("vector_ops", &Platform::vector_ops)
      .def("__repr__", [](const Platform& p) {
        return fmt::format(
            "<Platform {}: cores={}, local_bytes={}, block_bytes={}, cache_line_bytes={}, vector_bytes={}>", p.name,
            p.cores, p.local_bytes, p.block_bytes, p.cache_line_bytes, p.vector_bytes);
      });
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
}

void bind_cache(nb::module_& module) {
  nb::class_<CacheInfo>(module, "CacheInfo")
      .def_ro("compilations", &CacheInfo::compilations, "Kernels that this process has compiled.")
      .def_ro("disk_hits", &CacheInfo::disk_hits, "Kernels that it loaded from the disk cache instead.")
      .def_ro("plans", &CacheInfo::plans, "Plans held in memory.")
      .def_prop_ro(
          "directory", [](const CacheInfo& info) { return owned(PyUnicode_DecodeFSDefault(info.directory.c_str())); },
          "The disk cache; empty if there is none.")
      .def("__repr__", [](const CacheInfo& info) {
        return fmt::format("CacheInfo(compilations={}, disk_hits={}, plans={})", info.compilations, info.disk_hits,
                           info.plans);
      });
  module.def("cache_info", cache_info, "How many kernels were compiled or loaded, and where they are kept.");
  module.def("clear_cache", clear_cache, "Forgets all plans and kernels, on disk too, and frees spare memory.");
}

void bind_kernel_plan(nb::module_& module) {
  nb::class_<SweepPlan>(module, "SweepPlan", "One visit to every point of a space, and its vector functions.")
      .def_ro("name", &SweepPlan::name)
      .def_ro("shape", &SweepPlan::shape)
      .def_ro("reduced", &SweepPlan::reduced)
      .def_ro("chains", &SweepPlan::chains)
      .def_ro("peak_buffers", &SweepPlan::peak_buffers);
  nb::class_<CutPlan>(module, "CutPlan", "A value that passes from one kernel to another through main memory.")
      .def_ro("value", &CutPlan::value)
      .def_ro("bytes", &CutPlan::bytes)
      .def_ro("reason", &CutPlan::reason);
  nb::class_<KernelPlan>(module, "KernelPlan", "How one kernel would run.")
      .def_ro("name", &KernelPlan::name)
      .def_ro("platform", &KernelPlan::platform)
      .def_ro("template", &KernelPlan::template_name)
      .def_ro("pattern", &KernelPlan::pattern)
      .def_ro("is_group", &KernelPlan::is_group)
      .def_ro("is_empty_tensor", &KernelPlan::is_empty_tensor)
      .def_ro("axis_shape", &KernelPlan::axis_shape)
      .def_ro("axis_stride", &KernelPlan::axis_stride)
      .def_ro("tiling_data", &KernelPlan::tiling_data)
      .def_ro("block_length", &KernelPlan::block_length)
      .def_ro("order", &KernelPlan::order)
      .def_ro("local_bytes", &KernelPlan::local_bytes)
      .def_ro("workspace_bytes", &KernelPlan::workspace_bytes)
      .def_ro("bytes_read", &KernelPlan::bytes_read)
      .def_ro("bytes_written", &KernelPlan::bytes_written)
      .def_ro("ir", &KernelPlan::ir)
      .def_ro("result", &KernelPlan::result)
      .def_ro("form", &KernelPlan::form)
      .def_ro("sweeps", &KernelPlan::sweeps)
      .def_ro("cuts", &KernelPlan::cuts)
      .def("__str__", &KernelPlan::to_string);
}

}  // namespace
}  // namespace tilefold::python

NB_MODULE(_core, module) {  // NOLINT: the macro's expansion is nanobind's.
  using namespace tilefold::python;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::register_exception_translator([](const std::exception_ptr& error, void*) { raise_in_python(error); });
  // Objects that a daemon thread still holds at exit are no leak worth a warning.
  nb::set_leak_warnings(false);
  module.attr("__version__") = TILEFOLD_VERSION;
  bind_spec(module);
  bind_platform(module);
  bind_options(module);
  bind_cache(module);
  bind_kernel_plan(module);
  bind_reductions(module);
  bind_tensors(module);
  bind_fused(module);
}
