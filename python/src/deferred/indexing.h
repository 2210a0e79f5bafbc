// Subscripts and writes. A write happens at once, after the pending values that read its target: in `a[1:-1] = a[2:] *
// 2` the product is computed straight into `a`. Only an array that is itself pending, and has no views, is updated
// without memory: after `h = x * 2; h += 1`, `h` is still pending.

#pragma once

#include "apply.h"

namespace tilefold::python::deferred {

nb::object get_item(Handle& self, nb::handle key);
void set_item(Handle& self, nb::handle key, nb::handle value);

/// `self += other` and the like, or a ufunc with `out=self`. `compute` gives the new elements. Returns false, having
/// done nothing, if only the library can do it; `refusal` then says why.
bool update(Handle& self, nb::handle compute, const Invocation& call, Refusal& refusal);

/// The Callee for a function of Python's `operator`.
nb::object operator_callee(const char* name);

}  // namespace tilefold::python::deferred
