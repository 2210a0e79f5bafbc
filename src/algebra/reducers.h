#pragma once

#include <string_view>

#include "algebra/reducer.h"

namespace tilefold {

/// Folds with one operation: Add, Mul, Max, Min, MaxNum, MinNum, And or Or. The state is (result).
Reducer op_reducer(Op op, DType dtype);

/// Adds the products of pairs of floats, with one rounding for each product and its sum. The state is (sum).
Reducer product_sum_reducer(DType dtype);
/// The same for factors that are bytes, given as float32s, which a processor multiplies sooner than integers.
Reducer byte_product_sum_reducer(DType total);

/// Tells whether all elements are identical. The state is (AND of their bits, OR of their bits), equal only in that
/// case.
Reducer common_bits_reducer(DType element);
inline constexpr std::string_view kCommonBitsName = "common bits";

/// Adds bools or integers exactly within a leaf, in the narrowest dtype that cannot overflow. The state is (sum:
/// `total`).
Reducer integer_sum_reducer(DType element, DType total);

/// Counts bools with Add, giving an int64, or folds them with And or Or, giving a uint8. Within a leaf they are held
/// in integers of `lane_bytes`. It is fastest to pass the size of the values whose comparison produced the bools.
Reducer flag_reducer(Op op, int64_t lane_bytes);

/// For a variance. The state is that of `moments_monoid`.
Reducer moments_reducer(DType dtype, bool is_masked);

/// The moments of 8- or 16-bit integers, in one exact pass. The state is float64.
Reducer integer_moments_reducer(DType element, bool is_masked);

/// The moments of 64-bit integers. An element is the two float64 parts that `split_integer` returns.
Reducer split_moments_reducer(bool is_masked);

/// The state is that of `log_sum_exp_monoid`.
Reducer log_sum_exp_reducer(DType dtype);

/// For a norm of order p, in float64. An element is (key, p), where the key is a magnitude with the sign of p. The
/// state is (the largest key, the sum of (key / largest key)^p, p), so no power overflows.
Reducer power_sum_reducer();

/// Folds elements that are already states of the monoid.
Reducer monoid_reducer(std::string name, const Monoid& monoid);

/// The reducer that `op_reducer` returns for Max and Min.
Reducer extreme_reducer(Op op, DType dtype);

/// For a processor whose own maximum and minimum keep a NaN: makes the leaves of any extreme use those.
void use_own_extremes(Reducer& reducer);

/// Finds the first Max or Min; a NaN beats any number. The state is (value, position: int64), with the highest int64
/// as the position if there was no element.
Reducer arg_extreme_reducer(Op op, DType dtype);
/// The same for a CPU, if no element is masked. It reads each element once.
Reducer one_pass_arg_extreme_reducer(Op op, DType dtype);

}  // namespace tilefold
