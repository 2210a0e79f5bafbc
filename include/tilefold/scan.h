#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "tilefold/array.h"
#include "tilefold/by_name.h"
#include "tilefold/export.h"
#include "tilefold/fuse.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// Such as "cumsum".
TILEFOLD_API std::string_view name_of(Cumulative kind);
TILEFOLD_API Cumulative cumulative_named(std::string_view name);

template <class Operand, class Initial>
struct BasicScanArgs {
  std::optional<int64_t> axis = {};  ///< Without one, the array is flattened in row-major order.
  GiveArgumentsByName by_name = GiveArgumentsByName();
  std::optional<DType> dtype = {};
  bool reverse = false;
  bool exclusive = false;  ///< Each result leaves out its own element.
  std::optional<Operand> where = {};
  /// Starts a new segment at each element where it is true, as the scan comes to it.
  std::optional<Operand> reset = {};
  /// The result so far, from an earlier piece. It broadcasts to the array's shape, less the axis or with 1 there.
  std::optional<Initial> initial = {};
};

template <class Initial>
struct BasicRecurrenceArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool reverse = false;
  std::optional<Initial> initial = {};
};

// On tensors, inside a fused function.

using TensorScanArgs = BasicScanArgs<Tensor, Tensor>;

TILEFOLD_API Tensor apply(Cumulative kind, const Tensor& x, const TensorScanArgs& args = {});
/// For Max and Min: the values, and the index along the axis at which each first stood, or -1 if it is no element's.
TILEFOLD_API std::pair<Tensor, Tensor> with_indices(Cumulative kind, const Tensor& x, const TensorScanArgs& args = {});
/// `h[t] = a[t] * h[t - 1] + b[t]`, from `initial` or 0. `a` and `b` broadcast.
TILEFOLD_API Tensor linear_recurrence(const Tensor& a, const Tensor& b, const BasicRecurrenceArgs<Tensor>& args = {});
/// Scans with an associative function, which takes first the state that the scan came to first. Each element is a
/// state, one scalar from each of `x`.
TILEFOLD_API Tensors scan(const Combine& combine, const Tensors& x, int64_t axis = -1, bool reverse = false);

// On arrays. `out` may be the input itself.

using ScanArgs = BasicScanArgs<View, Argument>;
using MaybeOut = std::optional<MutableView>;

TILEFOLD_API Array apply(Cumulative kind, const View& x, const ScanArgs& args = {}, const MaybeOut& out = {});
TILEFOLD_API std::pair<Array, Array> with_indices(Cumulative kind, const View& x, const ScanArgs& args = {});
TILEFOLD_API Array linear_recurrence(const Argument& a, const View& b, const BasicRecurrenceArgs<Argument>& args = {},
                                     const MaybeOut& out = {});

/// A scan by name, on either.
template <Cumulative Kind>
struct NamedScan {
  Tensor operator()(const Tensor& x, const TensorScanArgs& args = {}) const { return apply(Kind, x, args); }
  Array operator()(const View& x, const ScanArgs& args = {}, const MaybeOut& out = {}) const {
    return apply(Kind, x, args, out);
  }
};

// NOLINTBEGIN(readability-identifier-naming): they are called as functions.
inline constexpr NamedScan<Cumulative::Sum> cumsum;
inline constexpr NamedScan<Cumulative::Prod> cumprod;
inline constexpr NamedScan<Cumulative::Max> cummax;
inline constexpr NamedScan<Cumulative::Min> cummin;
inline constexpr NamedScan<Cumulative::LogSumExp> logcumsumexp;
inline constexpr NamedScan<Cumulative::NanSum> nancumsum;
inline constexpr NamedScan<Cumulative::NanProd> nancumprod;
inline constexpr NamedScan<Cumulative::NanMax> nancummax;
inline constexpr NamedScan<Cumulative::NanMin> nancummin;
// NOLINTEND(readability-identifier-naming)

}  // namespace tilefold
