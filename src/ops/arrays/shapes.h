// Short ways to reshape and to cut, for the operations that are written with others.

#pragma once

#include <cstdint>
#include <string_view>

#include "tilefold/tensor.h"

namespace tilefold {

/// The trace then holds only for calls in which the host scalar is as true or false as it is now.
bool holds_in_this_call(const Tensor& condition);

/// With new axes of one element, so that `before` come before its own, and it has `rank` in all.
Tensor placed_at(const Tensor& x, int64_t before, int64_t rank);
/// With new axes in front, as broadcasting would add them.
inline Tensor with_rank(const Tensor& x, int64_t rank) { return placed_at(x, rank - x.rank(), rank); }
/// The same for a vector that is to run along an axis.
inline Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank) { return placed_at(vector, axis, rank); }

/// Broadcasts to the shape of `like`, but with another length along one axis.
Tensor stretched(const Tensor& x, const Tensor& like, int64_t axis, const Tensor& length);

/// The order of axes that undoes a transposition.
Dims inverse_order(const Dims& order);

/// Throws a ValueError, which calls it `name`, unless it has one dimension.
void check_is_vector(const Tensor& x, std::string_view name);

}  // namespace tilefold
