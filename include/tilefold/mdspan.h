// Lets a `std::mdspan` go in and out by its own strides. It is matched by its members, so the reference implementation
// and CUDA's will do in C++20. Its memory must be the host's.

#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "tilefold/array.h"

namespace tilefold {
namespace detail {

/// An accessor that gives anything but a reference, such as a scaled value, does not describe plain memory.
template <class T>
concept PlainMdspan =
    Element<typename T::value_type> && std::same_as<typename T::data_handle_type, typename T::element_type*> &&
    std::same_as<typename T::reference, typename T::element_type&> && T::mapping_type::is_always_strided();

}  // namespace detail

template <detail::PlainMdspan Mdspan>
struct Adapter<Mdspan> {
  static auto view(const Mdspan& array) {
    Dims shape;
    Dims strides;
    auto* first = array.data_handle();
    if constexpr (Mdspan::rank() > 0) {
      for (size_t axis = 0; axis < Mdspan::rank(); ++axis) {
        shape.push_back(static_cast<int64_t>(array.extent(axis)));
        strides.push_back(static_cast<int64_t>(array.stride(axis)));
      }
      // A layout of the user's own need not start at the handle.
      if (!array.empty()) first = &array[std::array<typename Mdspan::index_type, Mdspan::rank()>()];
    }
    return detail::strided_view(first, dtype_of<typename Mdspan::value_type>(), shape, strides);
  }
};

/// With no copy. `Mdspan` has the array's dtype and rank, dynamic extents, and `layout_stride`. It does not keep the
/// array alive.
template <detail::PlainMdspan Mdspan>
Mdspan to_mdspan(const MutableView& array) {
  static_assert(Mdspan::rank_dynamic() == Mdspan::rank(), "to_mdspan needs dynamic extents");
  detail::expect_rank(array, Mdspan::rank());
  detail::expect_forward(array, "mdspan");
  const Dims steps = detail::element_strides(array, dtype_of<typename Mdspan::value_type>());
  using Index = typename Mdspan::index_type;
  std::array<Index, Mdspan::rank()> extents = {};
  std::array<Index, Mdspan::rank()> strides = {};
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    if (!std::in_range<Index>(array.shape[axis] * std::max<int64_t>(steps[axis], 1)))
      throw ValueError("the array is too large for the mdspan's index type");
    extents[axis] = static_cast<Index>(array.shape[axis]);
    strides[axis] = static_cast<Index>(array.shape[axis] > 1 ? steps[axis] : 1);
  }
  return {static_cast<typename Mdspan::data_handle_type>(array.data),
          typename Mdspan::mapping_type(typename Mdspan::extents_type(extents), strides)};
}

template <detail::PlainMdspan Mdspan>
Mdspan to_mdspan(const Array&& temporary) = delete;  // The mdspan would dangle. Give the array a name first.

}  // namespace tilefold
