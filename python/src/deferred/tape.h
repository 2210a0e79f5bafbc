// While `fold.grad` runs a function, each step on a *tracked* value is also written on a tape, which the backward pass
// then reads from the end. Values are computed as always, so the function may branch on them.
//
// The tape keeps steps, not memory: a value that no flush has stored is computed again where its gradient needs it.
// So a tracked array is never overwritten. An assignment gives it, and its views, new values instead.

#pragma once

#include <string>
#include <vector>

#include "operands.h"
#include "scope.h"

namespace tilefold::python::deferred {

class Tape {
 public:
  struct Entry {
    Ref<Application> application;  ///< Its step is null for a copy, and for a break.
    Values results;
    std::string obstacle = {};  ///< For a break: the error to raise if a gradient comes to it.
  };

  bool tracks(const Value& value) const { return value.tape == serial_; }
  /// Those of its results that have floats become tracked.
  void write(Entry entry);
  const std::vector<Entry>& entries() const { return entries_; }

  int64_t recorders = 0;  ///< Nested gradients share one tape.

 private:
  static inline uint64_t tape_count = 0;

  uint64_t serial_ = ++tape_count;
  std::vector<Entry> entries_;
};

inline bool is_tracked(const Scope& scope, const Value& value) { return scope.tape && scope.tape->tracks(value); }
inline bool is_tracked(const Handle& handle) { return is_tracked(*handle.scope, *handle.value); }
inline bool has_tracked(const Operands& operands) {
  return operands.scope() != nullptr && operands.scope()->tape &&
         std::ranges::any_of(operands.handles(), [](const Handle* handle) { return is_tracked(*handle); });
}

/// A pending copy that keeps its elements, whatever the function later writes to the original.
Ref<Value> saved_copy(Scope& scope, Value& original);

/// Makes the results pending, and writes the step on the tape if an operand is tracked.
Ref<Application> applied(Scope& scope, Ref<const Step> step, const Values& operands, const Application* numbers_from,
                         const Values& results);

/// A step that the extension writes itself, of which it keeps one for each key.
Ref<const Step> written_step(std::string_view key, const std::function<Ref<const Step>()>& write);

/// A value for a step to give. It has the shape, the order and the library of `like`, and the dtype of its parts.
Ref<Value> value_like(const Value& like);

/// Gives the array new elements, and repeats that on the array that it is a view of and on all views of that.
void rebind_tracked(Handle& handle, Ref<Value> elements);

/// Call it before Python gets a value's elements.
void check_reading(const Handle& handle, const char* operation);

}  // namespace tilefold::python::deferred
