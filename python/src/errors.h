#pragma once

#include <exception>

namespace tilefold::python {

/// Raises the Python exception that matches a Tilefold or Python error. Throws any other again.
void raise_in_python(const std::exception_ptr& error);

}  // namespace tilefold::python
