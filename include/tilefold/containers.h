#pragma once

#include <concepts>
#include <ranges>
#include <utility>

#include "tilefold/dims.h"
#include "tilefold/dtype.h"

// Which containers a View can be made from. Many matrix classes are also ranges over all their elements, and reading
// one as a range would silently turn its axes into one.

namespace tilefold {

/// Specialise it to let another library's arrays go in and out. `static auto view(auto&& array)` gives a MutableView,
/// or a View if the array cannot be written to. tilefold/eigen.h is an example.
template <class T>
struct Adapter {};

}  // namespace tilefold

namespace tilefold::detail {

template <class T>
using AdaptedView = decltype(Adapter<std::remove_cvref_t<T>>::view(std::declval<T>()));

template <class T>
concept Adapted = requires { typename AdaptedView<T>; };

template <class T>
concept RangeOfElements = !Adapted<T> && std::ranges::contiguous_range<T> && Element<std::ranges::range_value_t<T>>;

/// Whether it has any of the members by which matrix libraries expose their dimensions.
template <class T>
concept LooksLikeMatrix =
    requires(T& m) { m(0, 0); } || requires(T& m) { m.shape(); } || requires(T& m) { m.shape(0); } ||
    requires(T& m) { m.shape; } || requires(T& m) { m.rows(); } || requires(T& m) { m.rows; } ||
    requires(T& m) { m.nrows(); } || requires(T& m) { m.n_rows; } || requires(T& m) { m.size1(); } ||
    requires(T& m) { m.height(); } || requires(T& m) { m.extent(0); } || requires(T& m) { m.extents(); } ||
    requires(T& m) { m.dimension(); } || requires(T& m) { m.dimensions(); } || requires(T& m) { m.num_dimensions(); } ||
    requires(T& m) { m.dims(); } || requires(T& m) { m.ndim(); } || requires(T& m) { m.sizes(); };

/// Eigen's and Armadillo's vectors are matrix classes, but their type says that they have one dimension.
template <class T>
concept IsAlwaysVector = bool(T::IsVectorAtCompileTime) || bool(T::is_col) || bool(T::is_row);

template <class T>
concept FlatRange = RangeOfElements<T> && (!LooksLikeMatrix<T> || IsAlwaysVector<std::remove_cvref_t<T>>);

/// A matrix that tells its layout as xtensor's do, with strides that count elements.
template <class T>
concept StridedRange = RangeOfElements<T> && requires(T& m) {
  { m.shape() } -> RangeOfIntegers;
  { m.strides() } -> RangeOfIntegers;
};

}  // namespace tilefold::detail
