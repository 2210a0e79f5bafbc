// A *flush* computes pending values. It walks back from them to the values that have memory, and the steps and wiring
// that it meets are the key to a formula. Only a new key joins the steps' recordings, and lowers them.
//
// A flush also stores some held values that it was not asked for: those that are expensive for their size, such as
// reductions, and those that it would otherwise compute for the second time. The latter keeps the graph of
// `while x.max() > 1: x = x / 2` from growing with each round.

#pragma once

#include <span>

#include "scope.h"

namespace tilefold::python::deferred {

/// Arrays of up to this many elements take NumPy less time than a new plan takes us.
inline constexpr int64_t kSmallElements = int64_t{1} << 15;

/// Gives the values memory. A view of a pending array becomes a real view of that array's memory.
void settle(Scope& scope, const Values& values);
inline void settle(Scope& scope, const Ref<Value>& value) {
  if (value->is_pending()) settle(scope, Values{value});
}

/// Makes a pending view of a NumPy array real, if that array has been computed meanwhile.
void refresh_view(Scope& scope, const Ref<Value>& value);

/// Computes each value into its target, and leaves it as it was. No other held value may read a target.
void compute_into(Scope& scope, const Values& values, const Values& targets);

/// Runs a step with one result on computed arrays on the host, and gives that result.
nb::object run_alone(const Scope& scope, const Step& step, const Values& arrays, const SmallVector<Number, 2>& numbers);

/// Shows `on_flush` the formula that would compute the values.
void plan_only(Scope& scope, const Values& values);

/// Settles the held values, other than `spared`, that would read the target's memory.
void settle_readers(Scope& scope, const Value& target, const Value* spared = nullptr);

/// Call it before a large allocation. Pending values keep their operands alive, where the plain function has freed
/// them; if that takes more memory than the values themselves would, it settles them.
void limit_memory(Scope& scope);

/// Call it before recording a step. It settles everything once a few hundred steps are pending.
void cut_if_long(Scope& scope, const Step& next);

}  // namespace tilefold::python::deferred
