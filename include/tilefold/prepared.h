#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "tilefold/export.h"
#include "tilefold/team.h"
#include "tilefold/view.h"

namespace tilefold {

struct PrepareArgs {
  /// The layout of each result. By default they are dense and row-major.
  std::vector<Spec> out = {};
  /// The most that work on one call. By default, those of the current options.
  std::optional<int64_t> threads = {};
  /// If set, it runs them, and Tilefold starts no thread.
  Team team = {};
};

/// One array of a prepared call, with what is known of it. It refers to the view that it is made from.
struct PreparedArray {
  /// It is trusted to have the layout that was prepared.
  template <Element T>
  PreparedArray(T* data) : data(data), dtype(dtype_of<T>()), is_writable(!std::is_const_v<T>) {}
  /// The elements of a dense array, in the order of memory.
  template <Element T>
  PreparedArray(std::span<T> elements) : PreparedArray(elements.data()) {
    size = std::ssize(elements);
  }
  template <class Void>
  PreparedArray(const BasicView<Void>& view)
      : data(view.data),
        dtype(view.dtype),
        is_writable(!std::is_const_v<Void>),
        is_on_host(!view.device.is_cuda()),
        spec(&view) {}

  const void* data;
  DType dtype;
  bool is_writable;
  bool is_on_host = true;
  int64_t size = -1;  ///< Negative if it is unknown.
  const Spec* spec = nullptr;
};

namespace detail {

/// Building a View takes longer than a small kernel, so only a matrix class gets one.
template <class T>
decltype(auto) for_prepared_call(T&& array) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (std::is_pointer_v<Plain> || std::is_base_of_v<Spec, Plain>) {
    return std::forward<T>(array);
  } else if constexpr (FlatRange<T&>) {
    return std::span(std::ranges::data(array), std::ranges::size(array));
  } else if constexpr (Adapted<T&>) {
    return Adapter<Plain>::view(array);
  } else if constexpr (std::is_const_v<std::remove_reference_t<T>>) {
    return View(array);
  } else {
    return MutableView(array);
  }
}

}  // namespace detail

/// A fused function that has been planned and compiled for fixed layouts and numbers, on the CPU. A call allocates
/// nothing and takes no lock. Any number of threads may make one at once, and copies share everything.
class TILEFOLD_API Prepared {
 public:
  /// Takes the function's arrays, without its numbers, and then one for each result. Each is a pointer, a range, a view
  /// or a matrix that has an adapter. Results may overlap the inputs, and are left as they were if the call throws.
  template <class... Arrays>
  void operator()(Arrays&&... arrays) const {
    run(std::array<PreparedArray, sizeof...(Arrays)>{detail::for_prepared_call(std::forward<Arrays>(arrays))...});
  }
  void run(std::span<const PreparedArray> arrays) const;

  const std::vector<Spec>& results() const;

 private:
  friend class DynamicFused;
  struct State;

  explicit Prepared(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tilefold
