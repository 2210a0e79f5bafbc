#pragma once

#include <cxxabi.h>

#include <atomic>
#include <functional>
#include <memory>

#include "numpy_api.h"

// Every release and taking of the GIL goes through this file, which makes both safe while the interpreter exits.
// On free-threaded Python, read "attached to the interpreter" for "with the GIL".

namespace tilefold::python {

/// Call it once, on import. Compilations then release the GIL.
void set_up_gil();

bool is_finalizing();

/// Held while a thread uses the extension's own tables or the deferred graph. With a GIL it does nothing. Without one
/// it is a critical section, so it cannot deadlock, and kernels and the user's own code run side by side. Python
/// suspends it in `without_gil` and whenever the thread waits, even for the lock of a dict or a list. So as with the
/// GIL, a table must be consistent before any call into Python.
class Turn : nb::ft_object_guard {
 public:
  Turn() : nb::ft_object_guard(token) {}

 private:
  friend void set_up_gil();
  static inline nb::handle token;
};

template <class Work>
decltype(auto) in_turn(const Work& work) {
  const Turn turn;
  return work();
}

/// For a binding that runs wholly in its thread's turn.
inline constexpr nb::call_guard<Turn> kInTurn;

/// What the lambda gave the first time, which is kept for good. A `static` would deadlock: a second thread waits for
/// it with the GIL, which the first needs to finish.
template <class Make>
nb::handle made_once(const Make& make) {
  static constinit std::atomic<PyObject*> kept = nullptr;
  PyObject* known = kept.load(std::memory_order_acquire);
  if (known != nullptr) return known;
  nb::object made = make();
  return kept.compare_exchange_strong(known, made.ptr()) ? made.release() : nb::handle(known);
}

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
