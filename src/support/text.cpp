#include "support/text.h"

#include <algorithm>

namespace tilefold {

void TextWriter::lines(std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    text_.append(end == 0 ? 0 : 2 * depth_, ' ').append(text.substr(0, end)).push_back('\n');
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

std::string tuple_text(std::span<const int64_t> values) {
  const std::string items = comma_separated(values, [](int64_t value) { return std::to_string(value); });
  return fmt::format("({}{})", items, values.size() == 1 ? "," : "");
}

}  // namespace tilefold
