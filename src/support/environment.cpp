#include "support/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "support/fail.h"
#include "support/text.h"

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

bool wants_dump(std::string_view stage) {
  static constexpr std::array<std::string_view, 7> kStages = {"graph", "kernel", "tiling", "llvm",
                                                              "asm",   "ascend", "cuda"};
  const std::string list = environment_variable("TILEFOLD_DUMP").value_or("");
  bool wanted = false;
  for (size_t begin = 0; begin < list.size();) {
    const size_t end = std::min(list.find_first_of(", ", begin), list.size());
    const std::string_view item = std::string_view(list).substr(begin, end - begin);
    if (!item.empty() && std::ranges::find(kStages, item) == kStages.end()) {
      fail<ValueError>("TILEFOLD_DUMP names '{}'; expected some of {}", item,
                       comma_separated(kStages, [](std::string_view name) { return name; }));
    }
    wanted = wanted || item == stage;
    begin = end + 1;
  }
  return wanted;
}

void write_dump(std::string_view stage, std::string_view text) {
  std::fputs(fmt::format("--- tilefold {} ---\n{}\n", stage, text).c_str(), stderr);
}

}  // namespace tilefold
