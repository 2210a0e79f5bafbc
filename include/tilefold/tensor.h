#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tilefold/axes.h"
#include "tilefold/dims.h"
#include "tilefold/dtype.h"
#include "tilefold/export.h"

namespace tilefold {

class Operation;
struct Interval;
struct Subscript;

/// An array inside a function that `fuse` is tracing. It has a dtype and a rank, but no data, and is good only until
/// the function returns. Operations on it broadcast and promote as in NumPy 2.
class TILEFOLD_API Tensor {
 public:
  /// The weak constant 0.
  Tensor() : Tensor(0) {}
  /// A weak constant: like a Python number, it takes the precision of the array that it meets.
  template <Element T>
  Tensor(T number) : Tensor(constant(to_scalar(number), std::is_same_v<T, bool>)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  ~Tensor() = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  Tensor& operator=(const Tensor&) && = delete;  // A tensor has no memory to assign to. Use with_part or scatter.

  DType dtype() const;
  int64_t rank() const;
  bool is_weak() const;
  /// A weak integer, whose value arrives with each call.
  Tensor extent(int64_t axis) const;
  std::vector<Tensor> shape() const;
  /// The number of elements, as a weak integer.
  Tensor size() const;

  /// NumPy's subscripts: `x(0, Interval{1, -1}, indices)` is `x[0, 1:-1, indices]`.
  template <class... Parts>
  Tensor operator()(const Parts&... parts) const {
    return at(std::array<Subscript, sizeof...(Parts)>{Subscript{parts}...});
  }
  Tensor at(std::span<const Subscript> parts) const;
  /// Along the first axis: `x[2]`, `x[indices]`, `x[{1, -1}]`.
  Tensor operator[](const std::convertible_to<Tensor> auto& index) const { return (*this)(index); }
  Tensor operator[](const Interval& interval) const;

  /// Whether it follows from the call's shapes and numbers, without reading an array.
  bool is_known() const;
  /// The value of a known tensor in this call. Calls in which it differs are traced anew.
  Scalar value() const;

 private:
  friend class Operation;

  Tensor(std::shared_ptr<const Operation> operation, int64_t index) : operation_(std::move(operation)), index_(index) {}
  static Tensor constant(const Scalar& number, bool is_bool);

  std::shared_ptr<const Operation> operation_;
  int64_t index_;  ///< Among the operation's results.
};
using Tensors = std::vector<Tensor>;

std::ostream& operator<<(std::ostream&, const std::same_as<Tensor> auto&) = delete;  // Return it, and print the result.

/// Python's `start:stop:step`, of known integers. `Interval()` is a whole axis.
struct Interval {
  std::optional<Tensor> start = {};
  std::optional<Tensor> stop = {};
  Tensor step = 1;
};

/// Python's `None` and `...` in a subscript.
struct NewAxis {};
struct Ellipsis {};

struct Subscript {
  /// A tensor is an integer, or an array of them.
  std::variant<Tensor, Interval, NewAxis, Ellipsis> part;
};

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

/// Takes an earlier and a later state, and gives the state of both.
using Combine = std::function<Tensors(const Tensors&, const Tensors&)>;

/// Folds with an associative function. Each element is a state, one scalar from each of `x`; `identity` is the state
/// of no elements. Unless `is_commutative`, elements are combined in row-major order, which is slower along a row.
TILEFOLD_API Tensors reduce(const Combine& combine, const Tensors& x, const Tensors& identity, const Axes& axis = {},
                            bool keepdims = false, bool is_commutative = false);

TILEFOLD_API Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace tilefold
