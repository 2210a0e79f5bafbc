#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <tuple>
#include <utility>

#include "tilefold/export.h"
#include "tilefold/tensor.h"

// Reverse-mode gradients, inside a fused function. They are formulas like any other, so they can be explained, emitted
// and differentiated again.
//
//     const auto step = fuse(value_and_grad([](Tensor w, Tensor x) { return mean(square(matmul(x, w))); }));
//     const auto [loss, gradient] = step(weights, samples);

namespace tilefold {

/// The same elements, as a constant for all gradients.
TILEFOLD_API Tensor stop_gradient(const Tensor& x);

/// The same elements, as a tensor to differentiate by. Other uses of `x` are constants for it. It takes only floats.
TILEFOLD_API Tensor variable_for(const Tensor& x);

/// The vector-Jacobian product: for each variable, the gradient of the sum of `cotangents[i] * results[i]`.
TILEFOLD_API Tensors gradients_of(const Tensors& results, const Tensors& cotangents, const Tensors& variables);

/// The same for one float without dimensions.
TILEFOLD_API Tensors gradients_of(const Tensor& value, const Tensors& variables);

/// Takes a function of Tensors that gives one float. Gives the function whose results are that float, and its gradients
/// for the arguments at these positions; by default, for the first.
template <size_t First = 0, size_t... Others, class Body>
auto value_and_grad(Body body) {
  return [body]<std::same_as<Tensor>... Args>(const Args&... args)
    requires std::invocable<const Body&, const Args&...>
  {
    std::array arguments = {args...};
    Tensors variables;
    for (const size_t position : {First, Others...})
      variables.push_back(arguments.at(position) = variable_for(arguments.at(position)));
    std::array<Tensor, 2 + sizeof...(Others)> results = {std::apply(body, arguments)};
    for (size_t i = 1; const Tensor& gradient : gradients_of(results[0], variables)) results.at(i++) = gradient;
    return results;
  };
}

/// The same without the value. It gives a Tensor for one position, and an array of them for several.
template <size_t First = 0, size_t... Others, class Body>
auto grad(Body body) {
  return [both = value_and_grad<First, Others...>(body)]<std::same_as<Tensor>... Args>(const Args&... args)
    requires std::invocable<const Body&, const Args&...>
  {
    const auto without_value = [](const Tensor& /*value*/, const auto&... gradients) {
      if constexpr (sizeof...(gradients) == 1) {
        return Tensor(gradients...);
      } else {
        return std::array{gradients...};
      }
    };
    return std::apply(without_value, both(args...));
  };
}

/// Calls a function that gives one Tensor. Gives that, and a function from its cotangent to the arguments' gradients.
template <class Body, std::same_as<Tensor>... Args>
auto vjp(const Body& body, const Args&... args) {
  const std::array variables = {variable_for(args)...};
  const Tensor result = std::apply(body, variables);
  return std::pair(result, [result, variables](const Tensor& cotangent) {
    return gradients_of({result}, {cotangent}, {variables.begin(), variables.end()});
  });
}

}  // namespace tilefold
