#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "tilefold/array.h"
#include "tilefold/emit.h"
#include "tilefold/explain.h"
#include "tilefold/export.h"
#include "tilefold/prepared.h"
#include "tilefold/reduce.h"
#include "tilefold/tensor.h"
#include "tilefold/tune.h"

namespace tilefold {

/// An array, or a number, which the function sees as a weak Tensor.
struct Argument {
  template <class T>
    requires std::constructible_from<View, T>
  Argument(T&& array) : value(View(std::forward<T>(array))) {}
  /// An array without data, for `explain`, `prepare` and `emit`.
  template <std::same_as<Spec> T>
  Argument(const T& spec) : value(View(nullptr, spec)) {}
  template <Element T>
  Argument(T number) : value(to_scalar(number)), is_bool(std::same_as<T, bool>) {}

  std::variant<View, Scalar> value;
  bool is_bool = false;
};

/// When a fused function's body runs. Either way, its kernels are compiled only once.
enum class Tracing : uint8_t {
  EveryCall,  ///< So it sees what has changed among its captures and globals.
  Once,  ///< For each combination of dtypes and ranks. This makes a small call quicker, and is right for a pure body.
};

/// A function of any number of tensors, compiled into as few kernels as it allows. Any number of threads may call one
/// at once.
class TILEFOLD_API DynamicFused {
 public:
  using Body = std::function<Tensors(const Tensors&)>;

  explicit DynamicFused(Body body, std::string name = "fused function", Tracing tracing = Tracing::EveryCall);

  /// `out` is empty, or has an array for each result, which may overlap the arguments.
  std::vector<Array> operator()(std::span<const Argument> arguments, std::span<const MutableView> out = {}) const;
  /// Runs nothing. Without a platform, the plans are those that a call would run under the current options.
  std::vector<KernelPlan> explain(std::span<const Argument> arguments,
                                  const std::optional<Platform>& platform = {}) const;
  /// Plans and compiles for these layouts and numbers. A Spec will do for an array.
  Prepared prepare(std::span<const Argument> arguments, const PrepareArgs& args = {}) const;
  /// Times candidate tilings for these shapes and strides, and stores the best for later calls in any process.
  TuneReport tune(std::span<const Argument> arguments, const TuneArgs& args = {}) const;
  /// Writes it as a project for a device, and gives the files. A Spec will do for an array.
  std::vector<std::filesystem::path> emit(std::span<const Argument> arguments, const EmitArgs& args) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// What `fuse` returns. `Body` takes `Arity` Tensors, and returns a Tensor or a tuple, pair or array of them.
template <class Body, size_t Arity>
class Fused {
 public:
  Fused(Body body, std::string name, Tracing tracing)
      : body_(body),
        dynamic_(
            [body](const Tensors& tensors) {
              return listed(call_with(body, tensors, std::make_index_sequence<Arity>()));
            },
            std::move(name), tracing) {}

  /// Gives an Array, or a `std::array` of them.
  template <std::convertible_to<Argument>... Args>
    requires(sizeof...(Args) == Arity)
  auto operator()(const Args&... args) const {
    const std::vector<Array> results = dynamic_(std::array<Argument, Arity>{args...});
    using Result = decltype(call_with(body_, {}, std::make_index_sequence<Arity>()));
    if constexpr (std::same_as<Result, Tensor>) {
      return results[0];
    } else {
      return call_with([](const auto&... all) { return std::array{all...}; }, results,
                       std::make_index_sequence<std::tuple_size_v<Result>>());
    }
  }

  /// Inside another fused function, it becomes part of that.
  template <class... Args>
    requires(std::same_as<Args, Tensor> || ...)
  auto operator()(const Args&... args) const {
    return body_(Tensor(args)...);
  }

  std::vector<KernelPlan> explain(const std::array<Argument, Arity>& arguments,
                                  const std::optional<Platform>& platform = {}) const {
    return dynamic_.explain(arguments, platform);
  }

  Prepared prepare(const std::array<Argument, Arity>& arguments, const PrepareArgs& args = {}) const {
    return dynamic_.prepare(arguments, args);
  }

  TuneReport tune(const std::array<Argument, Arity>& arguments, const TuneArgs& args = {}) const {
    return dynamic_.tune(arguments, args);
  }

  std::vector<std::filesystem::path> emit(const std::array<Argument, Arity>& arguments, const EmitArgs& args) const {
    return dynamic_.emit(arguments, args);
  }

  /// For results that go to `out`.
  void into(const std::vector<MutableView>& out, const std::array<Argument, Arity>& arguments) const {
    dynamic_(arguments, out);
  }

 private:
  template <class Function, class Item = Tensor, size_t... Indices>
  static auto call_with(const Function& function, const std::vector<Item>& items,
                        std::index_sequence<Indices...> /*indices*/) {
    return function(items[Indices]...);
  }

  template <class Result>
  static Tensors listed(const Result& result) {
    if constexpr (std::same_as<Result, Tensor>) {
      return {result};
    } else {
      return std::apply([](const auto&... all) { return Tensors{all...}; }, result);
    }
  }

  Body body_;
  DynamicFused dynamic_;
};

namespace detail {

inline constexpr size_t kMaxArity = 32;

/// The fewest Tensors that `Body` can be called with, or more than kMaxArity.
template <class Body, class... Given>
constexpr size_t arity_of() {
  if constexpr (sizeof...(Given) > kMaxArity || std::is_invocable_v<const Body&, const Given&...>) {
    return sizeof...(Given);
  } else {
    return arity_of<Body, Tensor, Given...>();
  }
}

template <class Result>
inline constexpr bool kIsTensors = std::is_same_v<Result, Tensor>;
template <class... Items>
inline constexpr bool kIsTensors<std::tuple<Items...>> = std::conjunction_v<std::is_convertible<Items, Tensor>...>;
template <class First, class Second>
inline constexpr bool kIsTensors<std::pair<First, Second>> = kIsTensors<std::tuple<First, Second>>;
template <class Item, size_t Size>
inline constexpr bool kIsTensors<std::array<Item, Size>> = std::is_convertible_v<Item, Tensor>;

template <class Body, size_t... Indices>
constexpr bool gives_tensors(std::index_sequence<Indices...> /*indices*/) {
  return kIsTensors<
      std::decay_t<std::invoke_result_t<const Body&, decltype(void(Indices), std::declval<const Tensor&>())...>>>;
}

/// It is reported only when code is generated, and so not after a mistake within the body, which needs no second error.
[[gnu::error("fuse needs a function that takes only Tensors, up to 32 of them, and is not mutable")]] void
refuse_body();

/// What `fuse` gives once it has refused a body, so that the compiler has nothing to say about the uses too.
struct Refused {
  Array operator()(const auto&... /*arguments*/) const;
};

}  // namespace detail

///     const auto centre = tilefold::fuse([](Tensor x) { return x - mean(x, {.axis = 0}); });
///     const Array centred = centre(View(data, {rows, columns}));
template <class Body>
auto fuse(Body body, std::string name = "fused function", Tracing tracing = Tracing::EveryCall) {
  constexpr size_t kArity = detail::arity_of<Body>();
  if constexpr (kArity > detail::kMaxArity) {
    static_assert(
        std::is_class_v<Body> && !requires { &Body::operator(); },
        "fuse needs a function that takes only Tensors, up to 32 of them, and is not mutable");
    detail::refuse_body();
    return detail::Refused();
  } else if constexpr (!detail::gives_tensors<Body>(std::make_index_sequence<kArity>())) {
    static_assert(kArity > detail::kMaxArity,
                  "a fused function must return a Tensor, or a tuple, pair or array of them");
    return detail::Refused();
  } else {
    return Fused<Body, kArity>(std::move(body), std::move(name), tracing);
  }
}

}  // namespace tilefold
