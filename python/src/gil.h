#pragma once

#include <cxxabi.h>

#include <functional>
#include <memory>

#include "numpy_api.h"

// Every release and taking of the GIL goes through this file, which makes both safe while the interpreter exits.

namespace tilefold::python {

/// Lets compilations release the GIL. Call it once, on import.
void set_up_gil();

bool is_finalizing();

/// Runs the work without the GIL, if this thread holds it. On the main thread, Python's signal handlers run now and
/// then, and the work ends if one raises.
void without_gil(const std::function<void()>& work);

/// Runs the work with the GIL, on any thread.
void with_gil(const std::function<void()>& work);

/// The same for a custom body. On the pool's threads it also sees the context variables, such as `np.errstate`, of the
/// thread that made the call.
void with_gil_as_caller(const std::function<void()>& work);

/// Keeps the object alive. Any thread may drop the last copy, since that takes the GIL.
inline std::shared_ptr<void> owner_of(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) { with_gil([held] { Py_DECREF(held); }); }};
}

[[noreturn]] void sleep_forever();

/// Gives what `work` gives, which runs Python code or takes the GIL. Once the interpreter is exiting, Python ends a
/// daemon thread that wants the GIL by unwinding its stack. Our frames would then drop references without the GIL, or
/// abort at a `catch (...)`, so the thread stops here instead, as it does everywhere from Python 3.14 on.
template <class Work>
decltype(auto) stopping_at_exit(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    sleep_forever();
  }
}

}  // namespace tilefold::python
