#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "tilefold/array.h"
#include "tilefold/by_name.h"
#include "tilefold/export.h"
#include "tilefold/view.h"

namespace tilefold {

/// The axes to reduce: all of them by default, one, or a list. Negative axes count from the end.
struct Axes {
  Axes() = default;
  Axes(int64_t axis) : all(false), list{axis} {}
  Axes(std::initializer_list<int64_t> axes) : all(false), list(axes) {}
  Axes(const Dims& axes) : all(false), list(axes) {}

  /// Reduces nothing, as `axis=()` does in Python.
  static Axes none() { return {Dims()}; }

  bool all = true;
  Dims list;
};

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

/// Runs a reduction chosen at run time. The result's axes lie in memory in the order of the input's.
TILEFOLD_API Array apply(Reduction reduction, const View& x, const ReduceArgs& args = {});

inline Array sum(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Sum, x, args); }
inline Array prod(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Prod, x, args); }
inline Array mean(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Mean, x, args); }
inline Array var(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Var, x, args); }
/// Python's `std`, which is no name for a C++ function.
inline Array stddev(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Std, x, args); }
inline Array min(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Min, x, args); }
inline Array max(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Max, x, args); }
inline Array argmin(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::ArgMin, x, args); }
inline Array argmax(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::ArgMax, x, args); }
inline Array nansum(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanSum, x, args); }
inline Array nanprod(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanProd, x, args); }
inline Array nanmean(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanMean, x, args); }
inline Array nanvar(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanVar, x, args); }
inline Array nanstd(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanStd, x, args); }
inline Array nanmin(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanMin, x, args); }
inline Array nanmax(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanMax, x, args); }
inline Array nanargmin(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanArgMin, x, args); }
inline Array nanargmax(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::NanArgMax, x, args); }
inline Array any(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::Any, x, args); }
inline Array all(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::All, x, args); }
inline Array count_nonzero(const View& x, const ReduceArgs& args = {}) {
  return apply(Reduction::CountNonzero, x, args);
}
inline Array vector_norm(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::VectorNorm, x, args); }
inline Array logsumexp(const View& x, const ReduceArgs& args = {}) { return apply(Reduction::LogSumExp, x, args); }

}  // namespace tilefold
