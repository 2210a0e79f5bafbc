#pragma once

#include "engine/error_context.h"
#include "numpy_api.h"
#include "ops/trace.h"

namespace tilefold::python {

/// The trace that this thread is recording, or null. Python's tracer makes inputs and numbers in it as it meets them.
Trace* active_trace();
/// Throws a TypeError if there is none.
Trace& current_trace();

/// Calls `body`, which gives a list of tensors, with a new trace as this thread's.
Recording record_operations(const std::string& name, const nb::callable& body);

/// Puts the traced function's name before any error.
template <class Result, class... Args>
auto named(Result (*function)(Args...)) {
  return [function](Args... args) -> Result {
    const std::string name = current_trace().name();
    try {
      return function(std::forward<Args>(args)...);
    } catch (const Error&) {
      rethrow_naming(name);
    }
  };
}

/// Adds the symbolic Tensor, and the function that records what is done with it.
void bind_tensors(nb::module_& module);

}  // namespace tilefold::python
