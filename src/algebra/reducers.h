#pragma once

#include <string_view>

#include "algebra/reducer.h"

namespace tilefold {

/// Folds with one operation: Add, Mul, Max, Min, MaxNum, MinNum, And or Or. The state is (result).
Reducer op_reducer(Op op, DType dtype);

/// Adds the products of pairs of floats, with one rounding for each product and its sum. The state is (sum).
Reducer product_sum_reducer(DType dtype);

/// Tells whether all elements are equal. The state is (the AND of their bits, the OR of them), which agree only then.
Reducer common_bits_reducer(DType element);
inline constexpr std::string_view kCommonBitsName = "common bits";

/// Adds bools or integers exactly within a leaf, in as few bits as that takes. The state is (sum: `total`).
Reducer integer_sum_reducer(DType element, DType total);

/// Counts bools with Add, giving an int64, or folds them with And or Or, giving a uint8. Within a leaf they are held
/// in `lane_bytes`, which is quickest if that is the size of the values that they were compared from.
Reducer flag_reducer(Op op, int64_t lane_bytes);

/// The state is that of `moments_monoid`.
Reducer moments_reducer(DType dtype, bool is_masked);

/// The same in float64, in one exact pass, for integers of one or two bytes.
Reducer integer_moments_reducer(DType element, bool is_masked);

/// The same for 64-bit integers, which come as the two parts that `split_integer` gives.
Reducer split_moments_reducer(bool is_masked);

/// The state is that of `log_sum_exp_monoid`.
Reducer log_sum_exp_reducer(DType dtype);

/// For a norm of order p, in float64. An element is (key, p), where the key is a magnitude with the sign of p. The
/// state is (the largest key, the sum of (key / that)^p, p), so no power overflows.
Reducer power_sum_reducer();

/// Its elements are states of the monoid.
Reducer monoid_reducer(std::string name, const Monoid& monoid);

/// What `op_reducer` gives for Max and Min.
Reducer extreme_reducer(Op op, DType dtype);

/// Finds the first Max or Min; a NaN beats any number. The state is (value, position: int64), with the highest int64
/// as the position if there was no element.
Reducer arg_extreme_reducer(Op op, DType dtype);

}  // namespace tilefold
