// Lets Eigen's matrices, arrays, maps and blocks go in and out by their own strides. A type that is a vector at compile
// time has one dimension, and any other has two.

#pragma once

#include <Eigen/Core>
#include <memory>
#include <type_traits>
#include <utility>

#include "tilefold/view.h"

namespace tilefold {
namespace detail {

template <class Derived>
void takes_eigen_dense(const Eigen::DenseBase<Derived>* /*matrix*/);

template <class T>
concept EigenDense = requires(T* matrix) { detail::takes_eigen_dense(matrix); };

template <class Scalar>
constexpr DType eigen_dtype() {
  if constexpr (std::is_same_v<Scalar, Eigen::half>) {
    return DType::Float16;
  } else if constexpr (std::is_same_v<Scalar, Eigen::bfloat16>) {
    return DType::BFloat16;
  } else {
    static_assert(Element<Scalar>, "Tilefold takes real scalars; for complex ones, see parts_of in tilefold/complex.h");
    return dtype_of<std::conditional_t<Element<Scalar>, Scalar, bool>>();
  }
}

template <class Matrix>
auto eigen_view(Matrix& matrix, std::shared_ptr<void> owner = {}) {
  constexpr DType kDType = eigen_dtype<typename Matrix::Scalar>();
  if constexpr (Matrix::IsVectorAtCompileTime) {
    return strided_view(matrix.data(), kDType, {matrix.size()}, {matrix.innerStride()}, std::move(owner));
  } else {
    return strided_view(matrix.data(), kDType, {matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()},
                        std::move(owner));
  }
}

}  // namespace detail

/// A map that keeps its array alive.
template <class Matrix, class Stride>
class EigenMap : public Eigen::Map<Matrix, Eigen::Unaligned, Stride> {
 public:
  using Map = Eigen::Map<Matrix, Eigen::Unaligned, Stride>;
  using Map::operator=;

  EigenMap(const Map& map, std::shared_ptr<void> owner) : Map(map), owner_(std::move(owner)) {}
  EigenMap(const EigenMap&) = default;
  /// Copies the elements, as any map does.
  EigenMap& operator=(const EigenMap& other) {
    if (this != &other) Map::operator=(other);
    return *this;
  }
  ~EigenMap() = default;

  const std::shared_ptr<void>& owner() const { return owner_; }

 private:
  std::shared_ptr<void> owner_;
};

template <detail::EigenDense Matrix>
struct Adapter<Matrix> {
  /// An expression such as `a + b` has no memory, and is evaluated. That, or a temporary matrix, is kept alive.
  template <class Given>
  static auto view(Given&& matrix) {
    using Plain = typename Matrix::PlainObject;
    constexpr bool kIsTemporary =
        !std::is_reference_v<Given> && std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Matrix>;
    if constexpr ((Matrix::Flags & Eigen::DirectAccessBit) == 0 || !requires { matrix.derived().data(); } ||
                  kIsTemporary) {
      const auto kept = std::make_shared<Plain>(std::forward<Given>(matrix));
      return detail::eigen_view(std::as_const(*kept), kept);
    } else if constexpr (requires { matrix.owner(); }) {
      return detail::eigen_view(matrix, matrix.owner());
    } else if constexpr (requires { matrix.data(); }) {
      return detail::eigen_view(matrix);
    } else {
      return detail::eigen_view(matrix.derived());
    }
  }
};

/// An array of two dimensions, with no copy. `T` must be its dtype.
template <class T>
auto to_eigen(const MutableView& array) {
  using Result =
      EigenMap<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
  detail::expect_rank(array, 2);
  const Dims strides = detail::element_strides(array, detail::eigen_dtype<T>());
  return Result(
      typename Result::Map(static_cast<T*>(array.data), array.shape[0], array.shape[1], {strides[1], strides[0]}),
      array.owner());
}

/// An array of one dimension, as a column.
template <class T>
auto to_eigen_vector(const MutableView& array) {
  using Result = EigenMap<Eigen::Matrix<T, Eigen::Dynamic, 1>, Eigen::InnerStride<>>;
  detail::expect_rank(array, 1);
  const Dims strides = detail::element_strides(array, detail::eigen_dtype<T>());
  return Result(typename Result::Map(static_cast<T*>(array.data), array.shape[0], Eigen::InnerStride<>(strides[0])),
                array.owner());
}

}  // namespace tilefold
