#include "gil.h"

#include <unistd.h>

#include <thread>
#include <vector>

#include "runtime/caller.h"
#include "runtime/thread_pool.h"

namespace tilefold::python {
namespace {

/// PyGILState_Check would always say yes once the interpreter is gone, or has had a subinterpreter.
bool holds_gil() {
  const PyThreadState* const own = PyGILState_GetThisThreadState();
  return own != nullptr && own == _PyThreadState_UncheckedGet();
}

/// The Python thread that waits in `without_gil`. It is made and destroyed with the GIL.
class PythonCaller final : public Caller {
 public:
  using Caller::Caller;

  /// Needs the GIL.
  void run_body(const std::function<void()>& body) {
    // One context cannot be entered by two threads at once, so each call of the body gets a copy.
    const nb::object context =
        std::this_thread::get_id() == thread_ ? nb::object() : owned(PyContext_Copy(context_.ptr()));
    if (context && PyContext_Enter(context.ptr()) != 0) throw nb::python_error();
    std::exception_ptr error;
    try {
      body();
    } catch (const nb::python_error& raised) {
      error = errors_.emplace_back(std::current_exception());
      if (!raised.matches(PyExc_Exception)) stop(error);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    if (context) PyContext_Exit(context.ptr());
    if (error) std::rethrow_exception(error);
  }

 private:
  void check() override {
    if (!handles_signals_) return;
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (is_finalizing()) return;
      // Only the main thread runs signal handlers, so another need not wait for the GIL again.
      const nb::object main = nb::module_::import_("threading").attr("main_thread")().attr("ident");
      handles_signals_ = main.equal(nb::int_(PyThread_get_thread_ident()));
    });
  }

  std::thread::id thread_ = std::this_thread::get_id();
  nb::object context_ = owned(PyContext_CopyCurrent());
  bool handles_signals_ = true;
  /// Dropping a Python exception takes the GIL, which a worker must not do in a destructor.
  std::vector<std::exception_ptr> errors_;
};

/// Gives what the work throws, so that the GIL can change hands outside any handler or destructor.
std::exception_ptr error_of(const std::function<void()>& work) {
  try {
    stopping_at_exit(work);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

void release_gil_for(const std::function<void()>& work, bool checks_at_once) {
  if (!holds_gil()) return work();
  prepare_thread();
  const DefaultFloatMode mode;
  PythonCaller caller(checks_at_once);
  std::exception_ptr error;
  {
    const ScopedCallContext context({&caller, CallContext::current().is_interruptible});
    PyThreadState* const thread = PyEval_SaveThread();
    error = error_of(work);
    stopping_at_exit([&] { PyEval_RestoreThread(thread); });
  }
  caller.throw_if_stopped();
  if (error) std::rethrow_exception(error);
}

}  // namespace

void set_up_gil() {
  prepare_thread();
  Turn::token = nb::list().release();
  // A call may compile many kernels in turn, each of them within the interval between two checks.
  wrap_slow_work([](const std::function<void()>& work) { release_gil_for(work, true); });
}

bool is_finalizing() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing() != 0;
#else
  return _Py_IsFinalizing() != 0;
#endif
}

void without_gil(const std::function<void()>& work) { release_gil_for(work, false); }

void with_gil(const std::function<void()>& work) {
  // There may be no interpreter left to give this thread a state.
  if (is_finalizing() && PyGILState_GetThisThreadState() == nullptr) sleep_forever();
  const PyGILState_STATE state = stopping_at_exit(PyGILState_Ensure);
  const std::exception_ptr error = error_of(work);
  stopping_at_exit([&] { PyGILState_Release(state); });
  if (error) std::rethrow_exception(error);
}

void with_gil_as_caller(const std::function<void()>& work) {
  auto* const caller = dynamic_cast<PythonCaller*>(CallContext::current().caller);
  with_gil([&] { caller != nullptr ? caller->run_body(work) : work(); });
}

void sleep_forever() {
  while (true) pause();
}

}  // namespace tilefold::python
