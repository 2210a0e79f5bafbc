// The Python types of deferred arrays and scalars. They have the operators, subscripts and protocols that must be
// quick; python/tilefold/_deferred/methods.py adds the rest.

#pragma once

#include "scope.h"

namespace tilefold::python::deferred {

/// A new reference to an empty handle of the type that suits the value.
Handle& new_handle(const Value& value);

/// Turns the object of a computed value into a real `ndarray` or NumPy scalar, in its own memory, so that whoever holds
/// it has a real one from now on. Does nothing for other libraries' arrays, and for a bool, which NumPy keeps unique.
void make_real(Handle& handle);

void bind_types(nb::module_& module);

}  // namespace tilefold::python::deferred
