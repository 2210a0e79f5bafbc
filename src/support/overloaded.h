#pragma once

#include <concepts>

namespace tilefold {

/// For a handler that serves several alternatives of a variant. Unlike a bare `auto`, it does not swallow a new one.
template <class T, class... Listed>
concept OneOf = (std::same_as<T, Listed> || ...);

/// One visitor for `std::visit` from a lambda per alternative.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};

template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace tilefold
