#include "backend/source/source_text.h"

#include <algorithm>

#include "support/embedded.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr size_t kLineWidth = 120;
constexpr size_t kNowhere = std::string_view::npos;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }
char raised(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    visit(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

/// Where to break a line: the last space that fits, follows a comma, and lies outside strings, comments and template
/// arguments.
size_t break_in_code(std::string_view line) {
  size_t found = kNowhere;
  bool is_in_string = false;
  int depth = 0;
  for (size_t i = 1; i <= kLineWidth; ++i) {
    if (line[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (line.substr(i).starts_with("//")) break;
    if (line[i] == '<' && is_alphanumeric(line[i - 1])) ++depth;
    if (line[i] == '>' && depth > 0) --depth;
    if (line[i] == ' ' && line[i - 1] == ',' && depth == 0) found = i;
  }
  return found;
}

}  // namespace

SourceFiles embedded_under(std::string_view folder) {
  SourceFiles files;
  for (const auto& [path, text] : embedded_files()) {
    if (path.starts_with(folder)) files.emplace(path.substr(folder.size()), text);
  }
  return files;
}

std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& values) {
  std::string text;
  for_each_line(pattern, [&](std::string_view line) {
    const std::string_view indent = line.substr(0, line.find_first_not_of(' '));
    for (size_t open = line.find('@'), taken = 0; open != kNowhere; open = line.find('@'), ++taken) {
      const size_t close = line.find('@', open + 1);
      const auto value = values.find(line.substr(open + 1, close - open - 1));
      if (close == kNowhere || value == values.end()) fail<InternalError>("a template has no value for {}", line);
      if (taken == 0 && open == indent.size() && close + 1 == line.size()) {
        return for_each_line(value->second, [&](std::string_view own) {
          text.append(own.empty() ? own : indent).append(own).push_back('\n');
        });
      }
      text.append(line.substr(0, open)).append(value->second);
      line.remove_prefix(close + 1);
    }
    text.append(line).push_back('\n');
  });
  return text;
}

std::string wrapped(std::string_view code) {
  std::string text;
  for_each_line(code, [&](std::string_view whole) {
    const std::string indent(whole.substr(0, whole.find_first_not_of(' ')));
    const std::string_view marker =
        whole.substr(indent.size(), whole.find_first_not_of('/', indent.size()) - indent.size());
    std::string line(whole);
    while (line.size() > kLineWidth && !line.starts_with('#')) {
      const size_t space = marker.empty() ? break_in_code(line) : line.rfind(' ', kLineWidth);
      if (space == kNowhere || space <= indent.size() + 4) break;
      text.append(line, 0, space).push_back('\n');
      line = fmt::format("{}{}{}", indent, marker.empty() ? "   " : marker, line.substr(space));
    }
    text.append(line).push_back('\n');
  });
  return text;
}

bool is_plain_identifier(std::string_view name) {
  return !name.empty() && is_letter(name.front()) && name.back() != '_' && name.find("__") == kNowhere &&
         std::ranges::all_of(name, [](char c) { return is_alphanumeric(c) || c == '_'; });
}

std::string camel_case(std::string_view name) {
  std::string text;
  bool starts_word = true;
  for (const char c : name) {
    if (is_alphanumeric(c)) text += starts_word ? raised(c) : c;
    starts_word = !is_alphanumeric(c);
  }
  return text;
}

std::string upper_case(std::string_view name) {
  std::string text(name);
  std::ranges::transform(text, text.begin(), raised);
  return text;
}

}  // namespace tilefold
