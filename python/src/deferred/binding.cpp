#include "binding.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../arrays.h"
#include "../gil.h"
#include "../tensors.h"
#include "apply.h"
#include "backward_pass.h"
#include "entry.h"
#include "flush.h"
#include "fused_call.h"
#include "tape.h"
#include "types.h"

namespace tilefold::python::deferred {
namespace {

using nb::literals::operator""_a;

/// Lets the garbage collector follow a member. A custom operation owns its Callee, whose function refers back to it,
/// and a module owns a fused function, which refers to the module's variables.
template <class T, nb::object T::* Member>
const PyType_Slot* collector_slots() {
  const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT((nb::inst_ptr<T>(self)->*Member).ptr());
    return 0;
  };
  const inquiry clear = [](PyObject* self) {
    nb::inst_ptr<T>(self)->*Member = nb::none();
    return 0;
  };
  static const std::array kSlots = {PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                    PyType_Slot{Py_tp_clear, reinterpret_cast<void*>(clear)}, PyType_Slot{}};
  return kSlots.data();
}

void bind_callee(nb::module_& module) {
  nb::enum_<Reading>(module, "Reading")
      .value("ORDINARY", Reading::Ordinary)
      .value("POWER", Reading::Power)
      .value("DIVISION", Reading::Division)
      .value("INDEX", Reading::Index);
  nb::class_<Callee>(module, "Callee", nb::type_slots(collector_slots<Callee, &Callee::function>()))
      .def(nb::init<nb::object, nb::str, Reading, bool, bool, bool, bool>(), "function"_a, "name"_a,
           "reading"_a = Reading::Ordinary, "is_ours"_a = false, "is_exact"_a = false, "only_moves"_a = false,
           "follows_layouts"_a = false)
      .def_ro("function", &Callee::function)
      .def_ro("name", &Callee::name)
      .def("apply", [](nb::pointer_and_handle<Callee> self, const nb::tuple& arguments, const nb::dict& keywords) {
        const Invocation call = Invocation::of(arguments, keywords);
        return entering(call.positional, [&] { return apply(self.h, call); });
      });
  const nb::class_<Recording> recording_type(module, "Recording");
  nb::class_<Step>(module, "Step")
      .def(
          "__init__",
          [](Step* self, const Recording& recording, nb::tuple captured, nb::object arrange, nb::tuple encoded_dtypes,
             bool is_view, bool is_row_major, bool is_like_operand, bool gives_scalars, bool drops_library,
             const std::vector<int64_t>& order) {
            new (self) Step(recording,
                            {is_view, is_row_major, is_like_operand, gives_scalars, drops_library, std::span(order)},
                            std::move(captured), std::move(arrange), std::move(encoded_dtypes));
          },
          "recording"_a, "captured"_a, "arrange"_a.none(), "encoded_dtypes"_a, nb::kw_only(), "is_view"_a,
          "is_row_major"_a, "is_like_operand"_a, "gives_scalars"_a, "drops_library"_a, "order"_a);
  module.def("record_operations", record_operations);
}

void bind_fused_call(nb::module_& module) {
  nb::class_<FusedFunction>(module, "FusedFunction",
                            nb::type_slots(collector_slots<FusedFunction, &FusedFunction::array_finder>()))
      .def(
          "__init__",
          [](FusedFunction* self, std::string name, bool needs_real_scalars, bool uses_jax, nb::object array_finder) {
            new (self) FusedFunction{std::move(name), needs_real_scalars, uses_jax, std::move(array_finder)};
          },
          "name"_a, "needs_real_scalars"_a, "uses_jax"_a, "array_finder"_a.none())
      .def_ro("uses_jax", &FusedFunction::uses_jax)
      .def_ro("name", &FusedFunction::name);
  nb::class_<FusedCall>(module, "FusedCall")
      .def(nb::init<const FusedFunction&, bool, nb::object, nb::object>(), "function"_a, "is_strict"_a,
           "on_break"_a.none(), "on_flush"_a.none(), kInTurn)
      .def("defer", &FusedCall::defer, "array"_a, "library"_a.none(), "original"_a.none(), kInTurn)
      .def("expose", &FusedCall::expose, nb::arg().none(), kInTurn)
      .def("use_real_scalars", &FusedCall::use_real_scalars, kInTurn)
      .def("defer_all", &FusedCall::defer_all, kInTurn)
      .def("add_result", &FusedCall::add_result, kInTurn)
      .def("finish", &FusedCall::finish, kInTurn)
      .def("abandon", &FusedCall::abandon, kInTurn);
  module.def("call_simply", call_simply);
  module.def("is_deferrable", is_deferrable, nb::arg().none());
  module.def("is_in_fused_call", [] { return Scope::current() != nullptr; });
  module.def("is_in_strict_call", [] { return Scope::current() != nullptr && Scope::current()->is_strict; });
  module.def("is_in_observed_call", [] { return Scope::current() != nullptr && Scope::current()->on_flush; });
}

// These take an array that has become real since Python saw it deferred, too.

nb::object read_any(nb::handle array, const char* operation) {
  return entering(array,
                  [&] { return as_handle(array) == nullptr ? nb::borrow(array) : read(*as_handle(array), operation); });
}

nb::object lend_any(nb::handle array, const char* operation, bool is_lasting) {
  return entering(array, [&] {
    if (as_handle(array) == nullptr) return nb::borrow(array);
    Handle& handle = *as_handle(array);
    handle.scope->report_break(operation, "the code needs the array's memory");
    nb::object lent = lend(handle);
    if (is_lasting && !handle.scope->is_closed)
      handle.scope->lasting_loans.push_back(handle.scope->begin_loan(handle.value));
    return lent;
  });
}

nb::object settled(nb::handle array) {
  return entering(array, [&] {
    if (as_handle(array) == nullptr) return nb::borrow(array);
    const Handle& handle = *as_handle(array);
    check_reading(handle, "a function that needs its values");
    settle(*handle.scope, handle.value);
    return handle.value->real();
  });
}

void rebind_list(nb::handle array, nb::handle elements) {
  Handle* const handle = as_handle(array);
  if (handle == nullptr) throw TypeError("expected a deferred array");
  handle->scope->rebind(*handle, Value::of(elements));
  handle->value->is_list = true;
}

void set_hooks(const nb::dict& given) {
  Hooks& all = hooks();
  all.trace_step = given["trace_step"];
  all.callee_for = given["callee_for"];
  all.assigned = given["assigned"];
  all.assigned_in_part = given["assigned_in_part"];
  all.cast = given["cast"];
  all.updated_out = given["updated_out"];
  all.call_with_outs = given["call_with_outs"];
  all.ask_list = given["ask_list"];
  all.with_captures_deferred = given["with_captures_deferred"];
  all.index_for_gradient = given["index_for_gradient"];
  all.positions_for_masks = given["positions_for_masks"];
  all.describe_crossing = given["describe_crossing"];
  all.check_reading = given["check_reading"];
  all.may_write = given["may_write"];
  all.bind_view = given["bind_view"];
  all.raises_on_float_errors = given["raises_on_float_errors"];
  all.float_error_state = given["float_error_state"];
  all.range_errors = given["range_errors"];
}

}  // namespace

void bind_deferred(nb::module_& module) {
  bind_types(module);
  bind_callee(module);
  bind_fused_call(module);
  bind_backward_pass(module);
  module.def("set_hooks", set_hooks);
  module.def("read", read_any);
  module.def("lend", lend_any, "array"_a, "operation"_a, "is_lasting"_a = false);
  module.def("settled", settled, nb::arg().none());
  module.def("rebind_list", rebind_list, kInTurn);
}

}  // namespace tilefold::python::deferred
