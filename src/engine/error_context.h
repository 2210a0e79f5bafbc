#pragma once

#include <string_view>

namespace tilefold {

/// Call it in a `catch`. Throws the same kind of Error again, with the operation's name before its message.
[[noreturn]] void rethrow_naming(std::string_view operation);

}  // namespace tilefold
