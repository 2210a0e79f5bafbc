#pragma once

#include "engine/error_context.h"
#include "numpy_api.h"
#include "ops/trace.h"

namespace tilefold::python {

/// Puts the traced function's name before any error.
template <class Result, class... Args>
auto named(Result (*function)(Args...)) {
  return [function](Args... args) -> Result {
    const std::string name = Trace::current().graph().name();
    try {
      return function(args...);
    } catch (const Error&) {
      rethrow_naming(name);
    }
  };
}

/// Adds the symbolic Tensor, and the function that records what is done with it.
void bind_tensors(nb::module_& module);

}  // namespace tilefold::python
