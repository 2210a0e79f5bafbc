#pragma once

#include <optional>

#include "tilefold/array.h"
#include "tilefold/by_name.h"
#include "tilefold/export.h"
#include "tilefold/reduce.h"
#include "tilefold/tensor.h"

namespace tilefold {

template <class Operand>
struct SoftmaxArgs {
  Axes axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  /// Elements where this is false count as minus infinity, and a row of nothing else gives zeros, or their logarithm.
  std::optional<Operand> where = {};
};

template <class Operand, class Epsilon>
struct NormArgs {
  Axes axis = -1;
  GiveArgumentsByName by_name = GiveArgumentsByName();
  std::optional<Operand> weight = {};
  std::optional<Operand> bias = {};
  std::optional<Epsilon> eps = {};  ///< By default 1e-5 for layer_norm, and 1e-6 for rms_norm.
};

// On tensors, inside a fused function.
TILEFOLD_API Tensor softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args = {});
TILEFOLD_API Tensor log_softmax(const Tensor& x, const SoftmaxArgs<Tensor>& args = {});
TILEFOLD_API Tensor layer_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args = {});
TILEFOLD_API Tensor rms_norm(const Tensor& x, const NormArgs<Tensor, Tensor>& args = {});

// On arrays.
TILEFOLD_API Array softmax(const View& x, const SoftmaxArgs<View>& args = {},
                           const std::optional<MutableView>& out = {});
TILEFOLD_API Array log_softmax(const View& x, const SoftmaxArgs<View>& args = {},
                               const std::optional<MutableView>& out = {});
TILEFOLD_API Array layer_norm(const View& x, const NormArgs<View, double>& args = {},
                              const std::optional<MutableView>& out = {});
TILEFOLD_API Array rms_norm(const View& x, const NormArgs<View, double>& args = {},
                            const std::optional<MutableView>& out = {});

inline constexpr double kLayerNormEps = 1e-5;
inline constexpr double kRmsNormEps = 1e-6;

}  // namespace tilefold
