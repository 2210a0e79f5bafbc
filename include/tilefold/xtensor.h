// Lets xtensor's containers, adaptors and views go in and out by their own strides.

#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

// xtensor 0.26 sorted its headers into folders.
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#else
#include <xtensor/xadapt.hpp>
#endif

#include "tilefold/view.h"

namespace tilefold {
namespace detail {

/// A flattened view declares `data`, but its storage is an iterator.
template <class Expression>
concept XtensorInMemory =
    xt::has_data_interface<Expression>::value && xt::has_strides<Expression>::value && requires(Expression& array) {
      { array.storage().data() } -> std::convertible_to<const void*>;
    };

template <class Expression>
auto xtensor_view(Expression& array, std::shared_ptr<void> owner = {}) {
  return strided_view(array.data() + array.data_offset(), dtype_of<typename Expression::value_type>(),
                      Dims(array.shape()), Dims(array.strides()), std::move(owner));
}

}  // namespace detail

template <class Expression>
  requires(xt::is_xexpression<Expression>::value && Element<typename Expression::value_type>)
struct Adapter<Expression> {
  /// An expression such as `a + b` has no memory, and is evaluated. That, or any temporary, is kept alive.
  template <class Given>
  static auto view(Given&& array) {
    if constexpr (!detail::XtensorInMemory<Expression>) {
      const auto kept = std::make_shared<xt::xarray<typename Expression::value_type>>(array);
      return detail::xtensor_view(std::as_const(*kept), kept);
    } else if constexpr (std::is_reference_v<Given>) {
      return detail::xtensor_view(array);
    } else {
      const auto kept = std::make_shared<Expression>(std::forward<Given>(array));
      return detail::xtensor_view(static_cast<Given&>(*kept), kept);
    }
  }
};

/// An adaptor that keeps the array alive, with no copy. `T` must be its dtype.
template <Element T>
auto to_xtensor(const MutableView& array) {
  using Buffer = xt::xbuffer_adaptor<T*, xt::smart_ownership, std::shared_ptr<void>>;
  using Result = xt::xarray_adaptor<Buffer, xt::layout_type::dynamic>;
  detail::expect_forward(array, "xtensor");
  Dims strides = detail::element_strides(array, dtype_of<T>());
  size_t reach = array.size() > 0 ? 1 : 0;
  for (int64_t axis = 0; axis < array.rank() && reach > 0; ++axis) {
    reach += (array.shape[axis] - 1) * strides[axis];
    // xtensor broadcasts along an axis by its stride of 0.
    if (array.shape[axis] == 1) strides[axis] = 0;
  }
  return Result(Buffer(static_cast<T*>(array.data), reach, array.owner()),
                typename Result::shape_type(array.shape.begin(), array.shape.end()),
                typename Result::strides_type(strides.begin(), strides.end()));
}

}  // namespace tilefold
