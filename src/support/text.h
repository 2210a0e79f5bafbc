#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tilefold {

/// Builds indented text line by line.
class TextWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    lines(fmt::format(format, std::forward<Args>(args)...));
  }

  /// Appends text of any number of lines at the current depth.
  void lines(std::string_view text);

  /// Writes `heading {`, then whatever `body` writes one level deeper, then `closing`.
  template <class Body>
  void block(std::string_view heading, const Body& body, std::string_view closing = "}") {
    line("{} {{", heading);
    ++depth_;
    body();
    --depth_;
    lines(closing);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 0;
};

/// Joins `show(item)` for every item with commas.
template <class Range, class Show>
std::string comma_separated(const Range& items, const Show& show) {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += ", ";
    text += show(item);
  }
  return text;
}

/// "1 core", "2 cores".
inline std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// As Python prints a tuple: `()`, `(3,)`, `(3, 4)`.
std::string tuple_text(std::span<const int64_t> values);

}  // namespace tilefold
