#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilefold/by_name.h"
#include "tilefold/dims.h"
#include "tilefold/dtype.h"
#include "tilefold/export.h"
#include "tilefold/reduce.h"

namespace tilefold {

class Trace;

/// An array inside a function that `fuse` is tracing. It has a dtype and a rank, but no data, and is good only until
/// the function returns. Operations on it broadcast and promote as in NumPy 2.
class TILEFOLD_API Tensor {
 public:
  /// A weak constant: like a Python number, it takes the precision of the array that it meets.
  template <Element T>
  Tensor(T number) : Tensor(constant(to_scalar(number), std::is_same_v<T, bool>)) {}

  DType dtype() const { return dtype_; }
  int64_t rank() const;
  bool is_weak() const { return is_weak_; }
  /// A weak integer, whose value arrives with each call.
  Tensor extent(int64_t axis) const;

  /// Whether it follows from the call's shapes and numbers, without reading an array.
  bool is_known() const;
  /// The value of a known tensor in this call. Calls in which it differs are traced anew.
  Scalar value() const;

 private:
  friend class Trace;

  Tensor(uint64_t trace, int node, DType dtype, bool is_weak)
      : trace_(trace), node_(node), dtype_(dtype), is_weak_(is_weak) {}
  static Tensor constant(const Scalar& number, bool is_bool);

  uint64_t trace_;
  int node_;
  DType dtype_;
  bool is_weak_;
};
using Tensors = std::vector<Tensor>;

/// Rounds to the dtype. The result is never weak.
TILEFOLD_API Tensor astype(const Tensor& x, DType dtype);

/// 0, 1, ... below `length`, as int64. It takes no memory.
TILEFOLD_API Tensor arange(const Tensor& length);

// Views, which cost nothing. Extents, bounds and indices are known integers; negative ones count as in Python.

TILEFOLD_API Tensor transpose(const Tensor& x, const Dims& axes);
TILEFOLD_API Tensor expand_dims(const Tensor& x, const Axes& axes);
TILEFOLD_API Tensor squeeze(const Tensor& x, const Axes& axes);
TILEFOLD_API Tensor reshape(const Tensor& x, const Tensors& shape);
/// An error calls `x` by `name`.
TILEFOLD_API Tensor broadcast_to(const Tensor& x, const Tensors& shape, const std::string& name = "an array");
/// `x[start:stop:step]` along one axis.
TILEFOLD_API Tensor slice(const Tensor& x, int64_t axis, const std::optional<Tensor>& start,
                          const std::optional<Tensor>& stop = {}, const Tensor& step = 1);
/// `x[index]` along one axis.
TILEFOLD_API Tensor pick(const Tensor& x, int64_t axis, const Tensor& index);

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

TILEFOLD_API Tensor apply(Reduction reduction, const Tensor& x, const TensorReduceArgs& args = {});

/// Takes an earlier and a later state, and gives the state of both.
using Combine = std::function<Tensors(const Tensors&, const Tensors&)>;

/// Folds with an associative function. Each element is a state, one scalar from each of `x`; `identity` is the state
/// of no elements. Unless `is_commutative`, elements are combined in row-major order, which is slower along a row.
TILEFOLD_API Tensors reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Axes& axis = {},
                            bool keepdims = false, bool is_commutative = false);

TILEFOLD_API Tensor matmul(const Tensor& a, const Tensor& b);

inline Tensor sum(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Sum, x, args); }
inline Tensor prod(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Prod, x, args); }
inline Tensor mean(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Mean, x, args); }
inline Tensor var(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Var, x, args); }
inline Tensor stddev(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Std, x, args); }
inline Tensor min(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Min, x, args); }
inline Tensor max(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Max, x, args); }
inline Tensor argmin(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::ArgMin, x, args); }
inline Tensor argmax(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::ArgMax, x, args); }
inline Tensor nansum(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanSum, x, args); }
inline Tensor nanprod(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanProd, x, args); }
inline Tensor nanmean(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanMean, x, args); }
inline Tensor nanvar(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanVar, x, args); }
inline Tensor nanstd(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanStd, x, args); }
inline Tensor nanmin(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanMin, x, args); }
inline Tensor nanmax(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::NanMax, x, args); }
inline Tensor nanargmin(const Tensor& x, const TensorReduceArgs& args = {}) {
  return apply(Reduction::NanArgMin, x, args);
}
inline Tensor nanargmax(const Tensor& x, const TensorReduceArgs& args = {}) {
  return apply(Reduction::NanArgMax, x, args);
}
inline Tensor any(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::Any, x, args); }
inline Tensor all(const Tensor& x, const TensorReduceArgs& args = {}) { return apply(Reduction::All, x, args); }
inline Tensor count_nonzero(const Tensor& x, const TensorReduceArgs& args = {}) {
  return apply(Reduction::CountNonzero, x, args);
}
inline Tensor vector_norm(const Tensor& x, const TensorReduceArgs& args = {}) {
  return apply(Reduction::VectorNorm, x, args);
}
inline Tensor logsumexp(const Tensor& x, const TensorReduceArgs& args = {}) {
  return apply(Reduction::LogSumExp, x, args);
}

}  // namespace tilefold
