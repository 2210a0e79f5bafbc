// What happens when a function is called on deferred arrays. It becomes a pending step if it can be compiled, and a
// *break* otherwise: its operands are computed, their own library runs it, and its results are deferred again.

#pragma once

#include "callee.h"

namespace tilefold::python::deferred {

nb::object apply(nb::handle callee, const Invocation& call);

/// Why the library runs a call.
struct Refusal {
  nb::object reason;  ///< Null if that is for nothing but speed, and so no break.
  /// The call looks wrong, and the library is to raise its own error. It is a break only if that does not happen.
  bool expects_error = false;
};

/// The outcome of trying to record a call.
struct Recorded {
  nb::object scalar;   ///< Set in place of all else if it has been computed already.
  Values results;      ///< Empty if the library must run the call.
  nb::object arrange;  ///< As Step::arrange.
  Refusal refusal;
  /// The results must be computed before the function goes on: they read memory that may change unseen, or can fail.
  bool is_urgent = false;
};

/// With `is_stored_at_once`, it copies no plain array, since the caller computes the result straight away.
Recorded record_call(Scope& scope, nb::handle callee, const Invocation& call, const Operands& operands,
                     bool is_stored_at_once = false);

/// Whether `np.errstate` asks NumPy to raise or to call back, which no kernel does.
bool is_watching_float_errors();

/// Runs the call in its operands' library.
nb::object run_in_library(Callee& callee, const Invocation& call, const Operands& operands, const Refusal& refusal);

/// The real array or scalar, for reading.
nb::object read(Handle& handle, const char* operation);

/// The real array, for code that may keep it and write to it.
nb::object lend(Handle& handle);

/// Call it before memory is written other than by a flush, or lent. It settles the value and what reads it.
void prepare_to_write(Handle& handle);

/// Under `explain` and `tune`, moves the arrays over an argument's memory to a copy of it. Call it before a write.
void protect_argument(Scope& scope, Value& value);

}  // namespace tilefold::python::deferred
