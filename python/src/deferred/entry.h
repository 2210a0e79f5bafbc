// The way in from Python, for any operation on deferred arrays.

#pragma once

#include "../gil.h"
#include "flush.h"

namespace tilefold::python::deferred {

/// Gives what `work` gives, in this thread's turn. The scope is that of the first deferred array among `objects`.
///
/// A function may hand its arrays to other threads and return without waiting for them, so the call can end while the
/// work lets others run. Its arrays then stay deferred, and what it has recorded is computed at once.
template <class Work>
auto entering(std::span<PyObject* const> objects, const Work& work) {
  const Turn turn;
  const auto first = std::ranges::find_if(objects, [](PyObject* object) { return as_handle(object) != nullptr; });
  if (first == objects.end()) return stopping_at_exit(work);
  const Ref<Scope> scope = as_handle(*first)->scope;
  const Scope::Busy busy(*scope);
  auto result = stopping_at_exit(work);
  if (scope->has_finished) settle(*scope, scope->held_pending());
  return result;
}

template <class Work>
auto entering(nb::handle object, const Work& work) {
  return entering(std::array{object.ptr()}, work);
}

}  // namespace tilefold::python::deferred
