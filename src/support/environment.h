#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilefold {

/// The variable's value, unless it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

/// The variable as an integer, unless it is unset or empty. Throws a ValueError unless it is from 1 to `max`.
std::optional<int64_t> count_from_environment(const char* name, int64_t max);

/// Whether TILEFOLD_DUMP, a comma-separated list, names this stage of compilation.
bool wants_dump(std::string_view stage);

void write_dump(std::string_view stage, std::string_view text);

/// Prints `text()` to standard error if TILEFOLD_DUMP names the stage.
template <class Text>
void dump(std::string_view stage, const Text& text) {
  if (wants_dump(stage)) write_dump(stage, text());
}

}  // namespace tilefold
