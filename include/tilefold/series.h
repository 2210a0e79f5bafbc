#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/array.h"
#include "tilefold/by_name.h"
#include "tilefold/export.h"
#include "tilefold/scan.h"
#include "tilefold/summaries.h"
#include "tilefold/tensor.h"

// Moving windows, fills and groups. All but `move_reduce` skip NaN, and the elements at which `where` is false.

namespace tilefold {

template <class Operand, class Number>
struct BasicMoveArgs {
  GiveArgumentsByName by_name = GiveArgumentsByName();
  /// A window with fewer elements gives NaN. By default, its length.
  std::optional<Number> min_count = {};
  int64_t axis = -1;
  std::optional<Number> ddof = {};
  /// Each window lies around its result's position, and does not end there. An even one has more before than after.
  bool center = false;
  std::optional<Operand> where = {};
  ParametersFor<Operand> with = {};
};

template <class Operand, class Number>
struct BasicGroupArgs {
  GiveArgumentsByName by_name = GiveArgumentsByName();
  /// On arrays, one more than the largest label by default. A fused function needs it.
  std::optional<int64_t> num_groups = {};
  /// The axes that the labels span, in their order. The groups take the place of the first in the array.
  Axes axis = -1;
  std::optional<Number> ddof = {};
  std::optional<Operand> where = {};
  ParametersFor<Operand> with = {};
};

template <class Operand>
struct BasicGroupScanArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  std::optional<Operand> where = {};
};

template <class Number>
struct BasicFillArgs {
  GiveArgumentsByName by_name = GiveArgumentsByName();
  std::optional<Number> limit = {};  ///< The most elements of one gap that are filled.
  int64_t axis = -1;
  bool reverse = false;  ///< From the next value, and not from the last.
};

template <class Number>
struct BasicDecayArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  /// A result is NaN while the elements so far have less weight than this, out of 1.
  std::optional<Number> min_weight = {};
  /// If not, each element gets the weight `alpha` beside all earlier ones, whose weights added up to 1 at the last
  /// step.
  bool adjust = true;
  std::optional<Number> ddof = {};  ///< 1 by default, which corrects the bias of Var, Std and Cov.
  ParametersFor<Number> with = {};
};

struct MoveReduceArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool center = false;
};

// On tensors, inside a fused function, which is traced anew for each length of a window.

/// Results are floats: float64, unless `x` has another.
TILEFOLD_API Tensor moving(Summary summary, const Tensor& x, const Tensor& window,
                           const BasicMoveArgs<Tensor, Tensor>& args = {});
/// Folds each window in order, as `reduce` does. One that reaches past an end has only the elements that exist.
TILEFOLD_API Tensors move_reduce(const Combine& combine, const Tensors& x, const Tensors& identity,
                                 const Tensor& window, const MoveReduceArgs& args = {});
/// A statistic of the elements so far, whose weights shrink by `1 - alpha` at each step. An `alpha` of one dimension
/// lies along the axis, and any other broadcasts.
TILEFOLD_API Tensor decaying(Summary summary, const Tensor& x, const Tensor& alpha,
                             const BasicDecayArgs<Tensor>& args = {});
inline Tensor move_exp_mean(const Tensor& x, const Tensor& alpha, const BasicDecayArgs<Tensor>& args = {}) {
  return decaying(Summary::Mean, x, alpha, args);
}
/// Replaces each NaN with the last value that was none.
TILEFOLD_API Tensor fill_gaps(const Tensor& x, const BasicFillArgs<Tensor>& args = {});
/// One result for each label from 0 on. A negative label belongs to no group.
TILEFOLD_API Tensor grouped(Summary summary, const Tensor& x, const Tensor& labels,
                            const BasicGroupArgs<Tensor, Tensor>& args);
/// The sum of each element and the earlier ones with its label. `labels` is a vector. An element that is left out, or
/// has a negative label, gives NaN, or 0 among integers.
TILEFOLD_API Tensor group_cumsum(const Tensor& x, const Tensor& labels, const BasicGroupScanArgs<Tensor>& args = {});

// On arrays.

using MoveArgs = BasicMoveArgs<View, int64_t>;
using GroupArgs = BasicGroupArgs<View, int64_t>;

TILEFOLD_API Array moving(Summary summary, const View& x, int64_t window, const MoveArgs& args = {},
                          const MaybeOut& out = {});
TILEFOLD_API Array decaying(Summary summary, const View& x, const Argument& alpha,
                            const BasicDecayArgs<double>& args = {}, const MaybeOut& out = {});
inline Array move_exp_mean(const View& x, const Argument& alpha, const BasicDecayArgs<double>& args = {},
                           const MaybeOut& out = {}) {
  return decaying(Summary::Mean, x, alpha, args, out);
}
TILEFOLD_API Array fill_gaps(const View& x, const BasicFillArgs<int64_t>& args = {}, const MaybeOut& out = {});
TILEFOLD_API Array grouped(Summary summary, const View& x, const View& labels, const GroupArgs& args = {},
                           const MaybeOut& out = {});
TILEFOLD_API Array group_cumsum(const View& x, const View& labels, const BasicGroupScanArgs<View>& args = {},
                                const MaybeOut& out = {});

}  // namespace tilefold
