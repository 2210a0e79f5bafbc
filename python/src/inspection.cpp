#include "inspection.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "arrays.h"
#include "gil.h"
#include "runtime/progress.h"
#include "support/text.h"
#include "tilefold/tilefold.h"

namespace tilefold::python {
namespace {

using nb::literals::operator""_a;

void bind_platform(nb::module_& module) {
  const auto construct = [](Platform* self, nb::handle cores, nb::handle local_bytes, nb::handle block_bytes,
                            nb::handle cache_line_bytes, nb::handle vector_bytes, nb::handle tree_bytes,
                            nb::handle min_core_bytes, bool is_cpu, bool is_gpu, nb::handle max_chain,
                            nb::handle spare_buffers, std::vector<std::string> vector_ops, nb::handle max_bursts,
                            nb::handle sub_blocks, bool has_registers, std::string name) {
    const Platform platform{.name = std::move(name),
                            .cores = int64_from(cores, "cores"),
                            .local_bytes = int64_from(local_bytes, "local_bytes"),
                            .block_bytes = int64_from(block_bytes, "block_bytes"),
                            .cache_line_bytes = int64_from(cache_line_bytes, "cache_line_bytes"),
                            .vector_bytes = int64_from(vector_bytes, "vector_bytes"),
                            .tree_bytes = int64_from(tree_bytes, "tree_bytes"),
                            .min_core_bytes = int64_from(min_core_bytes, "min_core_bytes"),
                            .is_cpu = is_cpu,
                            .is_gpu = is_gpu,
                            .max_bursts = int64_from(max_bursts, "max_bursts"),
                            .sub_blocks = int64_from(sub_blocks, "sub_blocks"),
                            .max_chain = int64_from(max_chain, "max_chain"),
                            .spare_buffers = int64_from(spare_buffers, "spare_buffers"),
                            .vector_ops = std::move(vector_ops),
                            .has_registers = has_registers};
    platform.validate();
    new (self) Platform(platform);
  };
  nb::class_<Platform>(module, "Platform", "What the planner knows of a processor.")
      .def("__init__", construct, nb::kw_only(), "cores"_a, "local_bytes"_a, "block_bytes"_a, "cache_line_bytes"_a,
           "vector_bytes"_a, "tree_bytes"_a = 0, "min_core_bytes"_a = 0, "is_cpu"_a = false, "is_gpu"_a = false,
           "max_chain"_a = Platform().max_chain, "spare_buffers"_a = Platform().spare_buffers,
           "vector_ops"_a = nb::tuple(), "max_bursts"_a = 0, "sub_blocks"_a = 1, "has_registers"_a = true,
           "name"_a = Platform().name)
      .def_static("names", &Platform::names)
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
      .def_ro("is_gpu", &Platform::is_gpu)
      .def_ro("max_bursts", &Platform::max_bursts)
      .def_ro("sub_blocks", &Platform::sub_blocks)
      .def_ro("max_chain", &Platform::max_chain)
      .def_ro("spare_buffers", &Platform::spare_buffers)
      .def_ro("vector_ops", &Platform::vector_ops)
      .def_ro("has_registers", &Platform::has_registers)
      .def("__repr__", [](const Platform& p) {
        return fmt::format(
            "<Platform {}: cores={}, local_bytes={}, block_bytes={}, cache_line_bytes={}, vector_bytes={}>", p.name,
            p.cores, p.local_bytes, p.block_bytes, p.cache_line_bytes, p.vector_bytes);
      });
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
      .def_ro("sub_blocks", &KernelPlan::sub_blocks)
      .def_ro("fallback_reason", &KernelPlan::fallback_reason)
      .def_ro("order", &KernelPlan::order)
      .def_ro("local_bytes", &KernelPlan::local_bytes)
      .def_ro("workspace_bytes", &KernelPlan::workspace_bytes)
      .def_ro("bytes_read", &KernelPlan::bytes_read)
      .def_ro("bytes_written", &KernelPlan::bytes_written)
      .def_ro("local_capacity", &KernelPlan::local_capacity)
      .def_ro("local_uses", &KernelPlan::local_uses)
      .def_ro("reasons", &KernelPlan::reasons)
      .def_ro("core_tiles", &KernelPlan::core_tiles)
      .def_ro("is_tuned", &KernelPlan::is_tuned)
      .def_ro("is_scan", &KernelPlan::is_scan)
      .def_ro("ir", &KernelPlan::ir)
      .def_ro("source", &KernelPlan::source)
      .def_ro("result", &KernelPlan::result)
      .def_ro("form", &KernelPlan::form)
      .def_ro("loop_forms", &KernelPlan::loop_forms)
      .def_ro("sweeps", &KernelPlan::sweeps)
      .def_ro("cuts", &KernelPlan::cuts)
      .def("__str__", &KernelPlan::to_string);
}

void add_report(TuneReport& report, const TuneReport& later) {
  report.trials.insert(report.trials.end(), later.trials.begin(), later.trials.end());
  report.untuned_seconds += later.untuned_seconds;
  report.tuned_seconds += later.tuned_seconds;
  report.file = later.file;
}

void bind_tune_report(nb::module_& module) {
  nb::class_<TuneTrial>(module, "TuneTrial", "The candidates for one kernel; the first is the solver's choice.")
      .def_ro("problem", &TuneTrial::problem)
      .def_ro("candidates", &TuneTrial::candidates)
      .def_ro("seconds", &TuneTrial::seconds)
      .def_ro("winner", &TuneTrial::winner);
  nb::class_<TuneReport>(module, "TuneReport", "What tuning has measured.")
      .def(nb::init<>())
      .def("add", add_report, "Adds the report on a later part of the same call.")
      .def_ro("trials", &TuneReport::trials)
      .def_ro("untuned_seconds", &TuneReport::untuned_seconds)
      .def_ro("tuned_seconds", &TuneReport::tuned_seconds)
      .def_prop_ro("file",
                   [](const TuneReport& report) { return owned(PyUnicode_DecodeFSDefault(report.file.c_str())); })
      .def("__repr__", [](const TuneReport& report) {
        return fmt::format("<{:.1f} µs untuned, {:.1f} µs tuned>", report.untuned_seconds * 1e6,
                           report.tuned_seconds * 1e6);
      });
}

nb::object watch(Progress& progress, const nb::callable& work) {
  const std::unique_ptr<Progress, void (*)(Progress*)> watching(Progress::watching() = &progress,
                                                                [](Progress*) { Progress::watching() = nullptr; });
  return stopping_at_exit(work);
}

}  // namespace

void bind_inspection(nb::module_& module) {
  bind_platform(module);
  bind_kernel_plan(module);
  bind_tune_report(module);
  nb::class_<Progress>(module, "Progress")
      .def(nb::init<>())
      .def("watch", watch)
      .def_prop_ro("fraction", &Progress::fraction);
}

}  // namespace tilefold::python
