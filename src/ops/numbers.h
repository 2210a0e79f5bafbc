#pragma once

#include <string_view>

#include "ops/operation.h"

// Constants and host scalars: the numbers that shapes, windows and other attributes are made of.

namespace tilefold {

/// With a trace, all that is computed from the constant joins it too.
Tensor constant_tensor(Number value, bool is_weak, std::shared_ptr<TraceLog> trace = {});

/// The value of a host scalar in the call that is being recorded. The trace then holds only for that value.
Number guarded_value(const Tensor& x);

/// The trace then holds only while two extents are equal, as they are now. They may stay open in emitted code.
void guard_equal(const Tensor& a, const Tensor& b);

bool is_guard(const Operation& operation);

/// A host scalar as an int64, without a guard. Throws a TypeError, which calls it `what`, unless it is an integer that
/// the host knows.
int64_t example_integer(const Tensor& x, std::string_view what);

/// Throws a TypeError unless the argument of this name is absent or has no dimensions.
void check_is_number(const std::optional<Tensor>& x, std::string_view name);

/// Makes a call fail unless a host scalar is true. The message begins with the culprit's value.
void require(const Tensor& holds, std::string message, const Tensor& culprit);

/// The same for bools that may depend on the data, all of which must be true.
void require(const Tensor& holds, std::string message);
/// As that, for a condition that is cheaper to check than its operation is to compute. A fused function checks it
/// at once and computes the operation later, so the operation must be harmless where it fails.
void expect(const Tensor& holds, std::string message);
bool is_precondition(const Operation& operation);

Tensors extents_of(const Tensor& x);

/// How many elements lie along these axes, as a weak integer.
Tensor element_count_of(const Tensor& x, AxisSet axes);

}  // namespace tilefold
