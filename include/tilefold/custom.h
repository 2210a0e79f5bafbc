#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilefold/array.h"
#include "tilefold/export.h"
#include "tilefold/fuse.h"

namespace tilefold {

/// What a body works on: its part of each input and then of each result, and then the scratch bytes and the int32
/// synchronisation slots, if it has asked for them. Each is aligned, in native byte order, and dense along its last
/// dimension. Only results, scratch and slots may be written.
using Tile = std::span<const Array>;

/// Any number of threads may call it at once, on different tiles. What it throws reaches the caller.
using TileBody = std::function<void(Tile)>;

/// The same for C. `data` and `ranks` have an entry for each array of the tile; `shapes` and `strides` have one for
/// each dimension of each in turn, and strides count elements. A result other than 0 fails the call.
using TileFunction = int (*)(void* const* data, const int64_t* shapes, const int64_t* strides, const int64_t* ranks);

/// Takes the inputs, the results and the results' cotangents, and gives each input's gradient, or nothing for zero. One
/// that has the shape to which its input was broadcast is summed.
using CustomGradient = std::function<std::vector<std::optional<Tensor>>(const Tensors& inputs, const Tensors& results,
                                                                        const Tensors& cotangents)>;

struct CustomArgs {
  std::string name = "custom";
  /// The letters that are never split. All others are parallel.
  std::string reduction = {};
  /// One for each input, or one for all, to which they are converted. By default they stay as they are.
  std::vector<DType> in_dtypes = {};
  /// One for each result, or one for all. By default, the inputs' common dtype.
  std::vector<DType> out_dtypes = {};

  // Each of these keeps the operation whole.
  bool side_effects = false;  ///< It does something besides writing its results.
  int64_t scratch_bytes = 0;
  int64_t sync_slots = 0;
  /// From an input to the result that starts as a copy of it. The body gets that memory for both.
  std::map<int64_t, int64_t> in_place = {};
  bool bind = true;

  /// Runs the body whole and in pieces at every call, and throws a ValueError if the signature does not hold. Without
  /// it, a body that has no side effects is checked on a few rows of its first call.
  bool check = false;

  /// Source text that defines `body` for a device.
  std::string cuda = {};
  std::string ascend = {};

  /// Without it, a gradient that reaches the operation is a TypeError.
  CustomGradient gradient = {};
};

struct CustomDefinition;

/// A kernel of the user's own, which is run tile by tile on all cores and between the other steps of a fused function.
///
///     const CustomOp softmax("ij,->ij", body, {.reduction = "j"});
///
/// The signature has an indexing map for each input and result, as in einsum. An empty one is a scalar, `?` is one that
/// is not known, and `...` before the letters stands for leading dimensions, which the body does not see.
class TILEFOLD_API CustomOp {
 public:
  /// Without a signature, no map is known and the results have the first input's shape. Throws a ValueError.
  CustomOp(const std::optional<std::string>& signature, TileBody body, const CustomArgs& args = {});
  /// It needs `in_dtypes`, since C cannot tell them.
  CustomOp(const std::optional<std::string>& signature, TileFunction body, const CustomArgs& args = {});

  /// Inside a fused function.
  Tensors apply(const Tensors& inputs) const;
  template <class... Args>
    requires(std::same_as<Args, Tensor> || ...)
  Tensors operator()(const Args&... args) const {
    return apply({Tensor(args)...});
  }

  /// By itself.
  template <std::convertible_to<Argument>... Args>
  std::vector<Array> operator()(const Args&... args) const {
    return fused_(std::vector<Argument>{args...});
  }
  /// For `out`, `explain` and `emit`.
  const DynamicFused& fused() const { return fused_; }

 private:
  std::shared_ptr<const CustomDefinition> definition_;
  DynamicFused fused_;
};

}  // namespace tilefold
