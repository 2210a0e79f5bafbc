#pragma once

namespace tilefold {

/// A marker in a struct of arguments, like `*` in a Python signature. No value converts to it, so the members after it
/// can be given only by name: `sum(x, {.axis = {0, 1}})` compiles, and `sum(x, {0, 1})`, which would be read as axis 0
/// with `keepdims`, does not.
struct GiveArgumentsByName {
  explicit GiveArgumentsByName() = default;
};

}  // namespace tilefold
