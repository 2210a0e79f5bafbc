#include "support/environment.h"

#include <charconv>
#include <cstdlib>

#include "support/fail.h"

namespace tilefold {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int64_t> count_from_environment(const char* name, int64_t max) {
  const std::optional<std::string> text = environment_variable(name);
  if (!text) return std::nullopt;
  int64_t count = 0;
  const char* const end = text->data() + text->size();
  const auto parsed = std::from_chars(text->data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end || count < 1 || count > max)
    fail<ValueError>("{} is '{}'; expected a number from 1 to {}", name, *text, max);
  return count;
}

}  // namespace tilefold
