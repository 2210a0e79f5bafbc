#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "support/environment.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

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
