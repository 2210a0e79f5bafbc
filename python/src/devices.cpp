#include "devices.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "backend/registry.h"
#include "results.h"
#include "tilefold/emit.h"
#include "tilefold/simulate.h"

namespace tilefold::python {
namespace {

void bind_emit_args(nb::module_& module) {
  nb::class_<EmitArgs> args(module, "EmitArgs");
  nb::enum_<EmitArgs::Form>(args, "Form")
      .value("direct", EmitArgs::Form::Direct)
      .value("operator", EmitArgs::Form::Operator)
      .value("torch", EmitArgs::Form::Torch);
  nb::enum_<EmitArgs::Axes>(args, "Axes")
      .value("fixed", EmitArgs::Axes::Fixed)
      .value("attribute", EmitArgs::Axes::Attribute)
      .value("input", EmitArgs::Axes::Input);
  args.def(nb::init<>())
      .def_rw("target", &EmitArgs::target)
      .def_rw("directory", &EmitArgs::directory)
      .def_rw("name", &EmitArgs::name)
      .def_rw("form", &EmitArgs::form)
      .def_rw("axes", &EmitArgs::axes)
      .def_rw("noop_with_empty_axes", &EmitArgs::noop_with_empty_axes)
      .def_rw("result_names", &EmitArgs::result_names)
      .def_rw("gradient", &EmitArgs::gradient)
      .def_rw("optional", &EmitArgs::optional)
      .def_rw("instruction_sets", &EmitArgs::instruction_sets)
      .def_rw("overwrite", &EmitArgs::overwrite);
}

std::map<std::string_view, std::string_view> missing_features(std::string_view backend) {
  std::map<std::string_view, std::string_view> wordings;
  for (const Feature feature : implementation_of(backend_named(backend)).traits().support.missing())
    wordings[info_of(feature).name] = info_of(feature).wording;
  return wordings;
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_emit_args(module);
  module.def("missing_features", missing_features, nb::arg("backend"),
             "The features that a back end declares it lacks, each with the wording of its refusal.");
  module.attr("DeviceError") = owned(
      PyErr_NewExceptionWithDoc("tilefold.DeviceError", "A GPU, its driver or its compiler is missing, or has failed.",
                                PyExc_RuntimeError, nullptr));
  module.attr("DeviceFault") = owned(PyErr_NewExceptionWithDoc(
      "tilefold.DeviceFault",
      "A kernel did something on the model that the device would not forgive, or did not compile for it.",
      PyExc_RuntimeError, nullptr));
  nb::class_<CoreCounters>(module, "CoreCounters")
      .def_ro("bytes_read", &CoreCounters::bytes_read, "Bytes read from global memory.")
      .def_ro("bytes_written", &CoreCounters::bytes_written)
      .def_ro("copies", &CoreCounters::copies)
      .def_ro("bursts", &CoreCounters::bursts, "The number of rows in those copies.")
      .def_ro("vector_functions", &CoreCounters::vector_functions)
      .def_ro("vector_operations", &CoreCounters::vector_operations, "Including loads, stores and masks.")
      .def_ro("cube_operations", &CoreCounters::cube_operations,
              "Steps of 16 x 16 x 16 products of halves, or 16 x 16 x 1 of floats.")
      .def_ro("sub_block", &CoreCounters::sub_block, "0 or 1 for a vector core of a mixed kernel, and otherwise -1.")
      .def_ro("local_bytes", &CoreCounters::local_bytes);
  nb::class_<LaunchReport>(module, "LaunchReport")
      .def_ro("kernel", &LaunchReport::kernel)
      .def_ro("cores", &LaunchReport::cores);
  nb::class_<Simulation>(module, "Simulation")
      .def_ro("launches", &Simulation::launches)
      .def_ro("warnings", &Simulation::warnings)
      .def_ro("status", &Simulation::status, "What a project's main returned.")
      .def_ro("input_bytes_read", &Simulation::input_bytes_read, "Bytes read from each of a call's arrays.")
      .def_prop_ro(
          "tiling_data",
          [](const Simulation& simulation) {
            nb::list stages;
            for (const auto& fields : simulation.tiling_data)
              stages.append(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(fields));
            return stages;
          },
          "What a call's emitted host code gave each stage.")
      .def("__repr__", &Simulation::to_string);
  module.def("last_simulation", last_simulation,
             "What this thread's last call on the ascend-sim back end did, if there was one.");
  module.def(
      "simulate",
      [](const std::filesystem::path& project, const std::vector<std::string>& arguments,
         const std::optional<Platform>& platform) {
        Simulation simulation;
        without_gil([&] { simulation = simulate(project, arguments, platform); });
        return simulation;
      },
      nb::arg("project"), nb::arg("arguments"), nb::arg("platform").none());
}

}  // namespace tilefold::python
