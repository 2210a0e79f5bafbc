#pragma once

#include <fmt/format.h>

#include <utility>

#include "tilefold/error.h"

namespace tilefold {

/// Throws `E` with a formatted message.
template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// Ends a function whose `switch` covers every enumerator.
[[noreturn]] inline void unreachable() { throw InternalError("an enumerator is out of range"); }

}  // namespace tilefold
