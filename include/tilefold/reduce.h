#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/array.h"
#include "tilefold/by_name.h"
#include "tilefold/export.h"
#include "tilefold/tensor.h"
#include "tilefold/view.h"

namespace tilefold {

/// The arguments of a reduction, for use with designated initialisers: `sum(x, {.axis = 0, .keepdims = true})`.
/// One that the operation does not take is a TypeError.
struct ReduceArgs {
  Axes axis = {};
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool keepdims = false;
  std::optional<View> where = {};   ///< Only elements where this is true count. It broadcasts to the input.
  std::optional<View> unless = {};  ///< Elements where this is true are skipped, as in a masked array.
  std::optional<MutableView> out = {};
  std::optional<DType> dtype = {};
  std::optional<Scalar> initial = {};
  std::optional<double> correction = {};
  std::optional<int64_t> min_count = {};
  std::optional<double> ord = {};
};

/// As ReduceArgs, with numbers that may arrive with each call.
struct TensorReduceArgs {
  Axes axis = {};
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool keepdims = false;
  std::optional<Tensor> where = {};
  std::optional<DType> dtype = {};
  std::optional<Tensor> initial = {};
  std::optional<Tensor> correction = {};
  std::optional<Tensor> min_count = {};
  std::optional<Tensor> ord = {};
};

/// The statistics along axes.
enum class Reduction : uint8_t {
  Sum,
  Prod,
  Mean,
  Var,
  Std,
  Min,
  Max,
  ArgMin,
  ArgMax,
  NanSum,
  NanProd,
  NanMean,
  NanVar,
  NanStd,
  NanMin,
  NanMax,
  NanArgMin,
  NanArgMax,
  Any,
  All,
  CountNonzero,
  VectorNorm,
  LogSumExp,
};

/// Those of prefixes (scan.h).
enum class Cumulative : uint8_t { Sum, Prod, Max, Min, LogSumExp, NanSum, NanProd, NanMax, NanMin };

/// Those of windows and groups (series.h), and some more along axes (summaries.h).
enum class Summary : uint8_t {
  Sum,
  Mean,
  Var,
  Std,
  Min,
  Max,
  Count,
  Prod,
  ArgMin,
  ArgMax,
  First,
  Last,
  Any,
  All,
  Median,
  Quantile,
  Percentile,
  Rank,
  Skew,
  Kurtosis,
  Cov,
  Corr,
};

/// Runs a reduction chosen at run time. The result's axes lie in memory in the order of the input's.
TILEFOLD_API Array apply(Reduction reduction, const View& x, const ReduceArgs& args = {});
/// The same inside a fused function.
TILEFOLD_API Tensor apply(Reduction reduction, const Tensor& x, const TensorReduceArgs& args = {});

// Each reduction by name, on arrays and on tensors.
#define TILEFOLD_REDUCTION(name, reduction)                                                                      \
  inline Array name(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::reduction, x, args); } \
  inline Tensor name(const Tensor& x, const TensorReduceArgs& args = {}) {                                       \
    return apply(Reduction::reduction, x, args);                                                                 \
  }

TILEFOLD_REDUCTION(sum, Sum)
TILEFOLD_REDUCTION(prod, Prod)
TILEFOLD_REDUCTION(mean, Mean)
TILEFOLD_REDUCTION(var, Var)
TILEFOLD_REDUCTION(stddev, Std)  // Python's `std`, which is no name for a C++ function.
TILEFOLD_REDUCTION(min, Min)
TILEFOLD_REDUCTION(max, Max)
TILEFOLD_REDUCTION(argmin, ArgMin)
TILEFOLD_REDUCTION(argmax, ArgMax)
TILEFOLD_REDUCTION(nansum, NanSum)
TILEFOLD_REDUCTION(nanprod, NanProd)
TILEFOLD_REDUCTION(nanmean, NanMean)
TILEFOLD_REDUCTION(nanvar, NanVar)
TILEFOLD_REDUCTION(nanstd, NanStd)
TILEFOLD_REDUCTION(nanmin, NanMin)
TILEFOLD_REDUCTION(nanmax, NanMax)
TILEFOLD_REDUCTION(nanargmin, NanArgMin)
TILEFOLD_REDUCTION(nanargmax, NanArgMax)
TILEFOLD_REDUCTION(any, Any)
TILEFOLD_REDUCTION(all, All)
TILEFOLD_REDUCTION(count_nonzero, CountNonzero)
TILEFOLD_REDUCTION(vector_norm, VectorNorm)
TILEFOLD_REDUCTION(logsumexp, LogSumExp)

#undef TILEFOLD_REDUCTION

}  // namespace tilefold
