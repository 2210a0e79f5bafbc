// Sorting along one axis, on a CPU. NaN is the largest value, the two zeros are equal, and equal elements keep their
// order. Positions are int64.

#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tilefold/scan.h"

namespace tilefold {

template <class Operand>
struct BasicSortArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool descending = false;
  /// The other elements come last, with arbitrary values. Beside it, the 64-bit integer that would come last is an
  /// error.
  std::optional<Operand> where = {};
};

template <class Operand>
struct BasicTopArgs {
  int64_t axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool largest = true;
  std::optional<Operand> where = {};  ///< As for a sort.
};

// On tensors, inside a fused function.

TILEFOLD_API Tensor sort(const Tensor& x, const BasicSortArgs<Tensor>& args = {});
TILEFOLD_API Tensor argsort(const Tensor& x, const BasicSortArgs<Tensor>& args = {});
/// The `k` best values, best first, and their positions. The function is traced anew for each `k`.
TILEFOLD_API std::pair<Tensor, Tensor> top_k(const Tensor& x, const Tensor& k, const BasicTopArgs<Tensor>& args = {});
/// Element `kth`, a known integer, is in its sorted place, with none larger before it and none smaller after it.
TILEFOLD_API Tensor partition(const Tensor& x, const Tensor& kth, int64_t axis = -1);
TILEFOLD_API Tensor argpartition(const Tensor& x, const Tensor& kth, int64_t axis = -1);

// On arrays.

TILEFOLD_API Array sort(const View& x, const BasicSortArgs<View>& args = {}, const MaybeOut& out = {});
TILEFOLD_API Array argsort(const View& x, const BasicSortArgs<View>& args = {}, const MaybeOut& out = {});
TILEFOLD_API std::pair<Array, Array> top_k(const View& x, int64_t k, const BasicTopArgs<View>& args = {});

}  // namespace tilefold
