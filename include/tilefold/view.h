#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "tilefold/containers.h"
#include "tilefold/dims.h"
#include "tilefold/dtype.h"
#include "tilefold/export.h"

namespace tilefold {

/// Everything about an array except where it is.
struct TILEFOLD_API Spec {
  Spec() = default;
  /// Dense and row-major.
  Spec(DType dtype, const Dims& shape);
  /// Strides may be negative, zero, or no multiple of the item size.
  Spec(DType dtype, const Dims& shape, const Dims& stride_bytes);

  int64_t rank() const { return shape.size(); }
  /// The number of elements.
  int64_t size() const;
  /// Throws a ValueError if an extent is negative or a stride is missing.
  void check() const;

  DType dtype = DType::Float32;
  bool byte_swapped = false;
  Dims shape;
  Dims stride_bytes;
};

struct Device;

/// Lends Tilefold a program's own memory on a GPU, so that two pools do not compete for it.
class DeviceAllocator {
 public:
  /// The memory must be aligned to 256 bytes. It is dropped as soon as the work that uses it has been queued, so it may
  /// be reused only in the order of the device's stream.
  virtual std::shared_ptr<void> allocate(int64_t bytes, const Device& device) const = 0;

 protected:
  ~DeviceAllocator() = default;
};

/// Where an array's memory is: on the host, unless it is made by `cuda`.
struct Device {
  /// `stream` is a `cudaStream_t`, in whose order the array is ready. A call queues its work there, and does not wait.
  static Device cuda(int32_t ordinal = 0, void* stream = nullptr) { return {ordinal, stream}; }

  bool is_cuda() const { return ordinal >= 0; }

  int32_t ordinal = -1;
  void* stream = nullptr;
  /// If the call's first array has one, its results and temporaries come from there.
  const DeviceAllocator* allocator = nullptr;
};

/// DLPack's `DLTensor`, matched by its fields so that any version of dlpack.h will do.
template <class T>
concept DLPackTensor = requires(const T& tensor) {
  tensor.device.device_type;
  tensor.dtype.lanes;
  tensor.byte_offset;
};

namespace detail {
TILEFOLD_API Device dlpack_device(int type, int ordinal);
TILEFOLD_API Spec dlpack_spec(int code, int bits, int lanes, int rank, const int64_t* shape, const int64_t* strides);
TILEFOLD_API Spec spec_of_range(DType dtype, int64_t size, const Dims& shape);
TILEFOLD_API Spec spec_of_range(DType dtype, int64_t size, const Dims& shape, const Dims& stride_elems);

template <class Range>
Spec spec_of_range(Range& range) {
  const DType dtype = dtype_of<std::ranges::range_value_t<Range>>();
  const int64_t size = std::ranges::ssize(range);
  if constexpr (StridedRange<Range>) {
    return spec_of_range(dtype, size, Dims(range.shape()), Dims(range.strides()));
  } else {
    return {dtype, {size}};
  }
}
}  // namespace detail

/// A strided array. `Void` is `const void` for reading and `void` for writing. A view of an Array, or of a temporary
/// container, keeps that memory alive. Any other memory is the caller's, and must outlive the view.
template <class Void>
struct BasicView : Spec {
  BasicView() = default;
  BasicView(Void* data, const Spec& spec, Device device = {}, std::shared_ptr<void> owner = {})
      : Spec(spec), data(data), device(device), owner_(std::move(owner)) {}

  template <Element T>
  BasicView(T* data, const Dims& shape, Device device = {}) : Spec(dtype_of<T>(), shape), data(data), device(device) {}

  /// From a `std::span`, `std::vector` or the like, as one dimension; or from an xtensor container, with its shape.
  template <detail::RangeOfElements Range>
    requires detail::FlatRange<Range> || detail::StridedRange<Range>
  BasicView(Range&& range) : Spec(detail::spec_of_range(range)) {
    refer_to(std::forward<Range>(range));
  }

  template <detail::RangeOfElements Range>
    requires(!detail::FlatRange<Range> && !detail::StridedRange<Range>)
  BasicView(Range&& matrix) =
      delete;  // This matrix's layout is unknown. Include its adapter, or give a pointer and a Spec.

  /// From a range whose elements are in row-major order, with a shape of the same size.
  template <detail::RangeOfElements Range>
  BasicView(Range&& range, const Dims& shape)
      : Spec(detail::spec_of_range(dtype_of<std::ranges::range_value_t<Range>>(), std::ranges::ssize(range), shape)) {
    refer_to(std::forward<Range>(range));
  }

  /// From a matrix of Eigen, xtensor or the like, by its own strides, once its adapter's header is included.
  template <detail::Adapted Matrix>
    requires std::convertible_to<decltype(std::declval<detail::AdaptedView<Matrix>>().data), Void*>
  BasicView(Matrix&& matrix) : BasicView(Adapter<std::remove_cvref_t<Matrix>>::view(std::forward<Matrix>(matrix))) {}

  template <DLPackTensor Tensor>
  BasicView(const Tensor& tensor)
      : Spec(detail::dlpack_spec(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes, tensor.ndim, tensor.shape,
                                 tensor.strides)),
        data(static_cast<std::byte*>(tensor.data) + tensor.byte_offset),
        device(detail::dlpack_device(tensor.device.device_type, tensor.device.device_id)) {}

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  BasicView(const BasicView<Other>& other)
      : Spec(other), data(other.data), device(other.device), owner_(other.owner()) {}

  /// Keeps the memory alive, if it is not the caller's.
  const std::shared_ptr<void>& owner() const { return owner_; }

  /// The element whose indices are all zero. It need not be aligned.
  Void* data = nullptr;
  Device device;

 protected:
  std::shared_ptr<void> owner_;

 private:
  // The elements start at `begin()`. The `data()` of a slice in xtensor is that of the whole container.
  template <class Range>
  void refer_to(Range&& range) {
    if constexpr (std::ranges::borrowed_range<Range>) {
      data = std::to_address(std::ranges::begin(range));
    } else {
      const auto kept = std::make_shared<std::remove_cvref_t<Range>>(std::forward<Range>(range));
      data = std::to_address(std::ranges::begin(static_cast<Range&>(*kept)));
      owner_ = kept;
    }
  }
};

using View = BasicView<const void>;
using MutableView = BasicView<void>;

namespace detail {

/// For adapters: a view that is writable unless `T` is const. The strides count elements.
template <class T>
auto strided_view(T* data, DType dtype, const Dims& shape, const Dims& strides, std::shared_ptr<void> owner = {}) {
  Dims stride_bytes;
  for (const int64_t stride : strides) stride_bytes.push_back(stride * bytes_of(dtype));
  using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
  return BasicView<Void>(data, Spec(dtype, shape, stride_bytes), {}, std::move(owner));
}

/// The strides in elements. Throws unless the array is on the host, and can be read through a pointer to this dtype.
TILEFOLD_API Dims element_strides(const View& array, DType as);
/// Throws a ValueError unless the array has this rank.
TILEFOLD_API void expect_rank(const Spec& array, int64_t rank);
/// Throws a ValueError if a stride is negative, which the named library cannot follow.
TILEFOLD_API void expect_forward(const Spec& array, const char* library);
TILEFOLD_API void expect_row_major(const Spec& array);
TILEFOLD_API void print(std::ostream& stream, const View& array);

}  // namespace detail

/// Prints the elements as nested lists, with the stream's precision. Of more than 1,000, it leaves out the middle. It
/// is a template so that no other type is printed by becoming a View.
template <class Void>
std::ostream& operator<<(std::ostream& stream, const BasicView<Void>& array) {
  detail::print(stream, array);
  return stream;
}

}  // namespace tilefold
