#include "backend/ascend/codegen/dialect.h"

#include <algorithm>
#include <cctype>

#include "backend/ascend/sim/fault.h"

namespace tilefold::ascend {
namespace {

/// An identifier, a number, or one punctuation character.
struct Token {
  std::string_view text;
  size_t at = 0;
};

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// The tokens of a file, without its comments and literals.
class Tokens {
 public:
  Tokens(std::string_view file, std::string_view source) : file_(file), source_(source) {
    for (size_t at = 0; at < source.size();) {
      const size_t end = std::min(end_of_token(at), source.size());
      const bool is_skipped =
          std::isspace(static_cast<unsigned char>(source[at])) != 0 || (end > at + 1 && !is_word_character(source[at]));
      if (!is_skipped) tokens_.push_back({source.substr(at, end - at), at});
      at = end;
    }
  }

  size_t size() const { return tokens_.size(); }
  std::string_view operator[](size_t i) const { return i < size() ? tokens_[i].text : ""; }
  size_t offset(size_t i) const { return i < size() ? tokens_[i].at : source_.size(); }
  std::string_view between(size_t first, size_t end) const {
    return source_.substr(offset(first), offset(end) - offset(first));
  }
  bool starts(size_t i, std::string_view text) const { return source_.substr(offset(i)).starts_with(text); }

  /// The bracket that matches the one at `i`, or `size()`.
  size_t partner(size_t i, std::string_view other, bool is_forwards = true) const {
    const std::string_view own = (*this)[i];
    for (int64_t depth = 0; i < size(); is_forwards ? ++i : --i) {
      depth += static_cast<int>((*this)[i] == own) - static_cast<int>((*this)[i] == other);
      if (depth == 0) return i;
    }
    return size();
  }

  size_t find(size_t from, std::initializer_list<std::string_view> any) const {
    while (from < size() && std::ranges::count(any, (*this)[from]) == 0) ++from;
    return from;
  }

  std::string place(size_t i) const {
    return fmt::format("{}:{}", file_, 1 + std::ranges::count(source_.substr(0, offset(i)), '\n'));
  }

 private:
  size_t end_of_token(size_t at) const {
    const std::string_view rest = source_.substr(at);
    if (rest.starts_with("//")) return source_.find('\n', at);
    if (rest.starts_with("/*")) return std::min(source_.find("*/", at + 2), source_.size()) + 2;
    size_t end = 1;
    if (rest[0] == '"' || rest[0] == '\'') {
      while (end < rest.size() && rest[end] != rest[0] && rest[end] != '\n') end += rest[end] == '\\' ? 2 : 1;
      return at + end + 1;
    }
    const bool is_number = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
    while (is_word_character(rest[0]) && end < rest.size() &&
           (is_word_character(rest[end]) || (is_number && rest[end] == '\'')))
      ++end;
    return at + end;
  }

  std::string_view file_;
  std::string_view source_;
  std::vector<Token> tokens_;
};

/// For each kernel, the `KernelKind` that its qualifiers imply.
using KernelKinds = std::map<std::string, std::string, std::less<>>;

void find_kernels(const Tokens& tokens, KernelKinds& kinds) {
  for (size_t i = tokens.find(0, {"__global__"}); i < tokens.size(); i = tokens.find(i + 1, {"__global__"})) {
    size_t first = i;
    while (first > 0 && tokens[first - 1] != ";" && tokens[first - 1] != "}" && tokens[first - 1] != "{") --first;
    size_t name = tokens.find(i, {"void"}) + 1;
    while (tokens[name].starts_with("__"))
      name = tokens[name + 1] == "(" ? tokens.partner(name + 1, ")") + 1 : name + 1;
    const size_t mode = tokens.find(first, {"__schedmode__"});
    const size_t mix = tokens.find(first, {"__mix__"});
    const bool has_cube = mix < name && tokens[mix + 2] == "1";
    expect(!has_cube || tokens[mix + 4] == "2", "{}: the model has __mix__(0, 1) and __mix__(1, 2)", tokens.place(mix));
    kinds[std::string(tokens[name])] =
        fmt::format("{{\"{}\", {}, {}, {}}}", tokens[name], tokens.find(first, {"__vector__"}) < name,
                    mode > name || tokens[mode + 2] != "1", has_cube);
  }
}

std::string rewritten(const Tokens& tokens, std::string_view source, const KernelKinds& kinds) {
  std::string text;
  size_t copied = 0;
  for (size_t open = 1; open < tokens.size(); ++open) {
    if (!tokens.starts(open, "<<<") || tokens[open - 1] == "operator") continue;
    const size_t name = (tokens[open - 1] == ">" ? tokens.partner(open - 1, "<", false) : open) - 1;
    size_t first = name;
    while (first >= 3 && tokens.starts(first - 2, "::") && is_word_character(tokens[first - 3][0])) first -= 3;
    size_t close = open;
    while (close < tokens.size() && !(tokens.starts(close, ">>>") && tokens[close + 3] == "(")) ++close;
    const size_t end = tokens.partner(close + 3, ")");
    const auto kind = kinds.find(tokens[name]);
    expect(end < tokens.size() && tokens.offset(first) >= copied,
           "{}: expected kernel<<<blocks, bytes, stream>>>(arguments)", tokens.place(open));
    expect(kind != kinds.end(), "{}: {} is launched, and is declared __global__ nowhere", tokens.place(open),
           tokens[name]);
    text += source.substr(copied, tokens.offset(first) - copied);
    text += fmt::format("ascend_sim::Launch({}, {}).run([&] {{ {}{}); }})", kind->second,
                        tokens.between(open + 3, close), tokens.between(first, open), tokens.between(close + 3, end));
    copied = tokens.offset(end) + 1;
    open = end;
  }
  return text.append(source.substr(copied));
}

/// A hardware loop has the form `for (uint16_t i = 0; ...; ++i)`, or the same with `i++`.
bool is_hardware_loop(const Tokens& tokens, size_t i, size_t close) {
  const bool starts_at_zero =
      tokens[i + 4] == "=" && (tokens[i + 5] == "0" || tokens[i + 5] == "0U") && tokens[i + 6] == ";";
  const bool steps_by_one =
      tokens[close - 4] == ";" && (tokens.starts(close - 3, "++") || tokens.starts(close - 2, "++"));
  return tokens[i + 2] == "uint16_t" && starts_at_zero && steps_by_one;
}

size_t end_of_statement(const Tokens& tokens, size_t i) {
  while (tokens[i] == "for") i = tokens.partner(i + 1, ")") + 1;
  return tokens[i] == "{" ? tokens.partner(i, "}") : tokens.find(i, {";"});
}

void check_vector_function(const Tokens& tokens, size_t begin, std::vector<std::string>& warnings) {
  constexpr size_t kMaxLevels = 4;
  std::vector<size_t> loop_ends;
  for (size_t i = begin, end = tokens.partner(begin, "}"); i < end; ++i) {
    const auto warn = [&](std::string_view what) { warnings.push_back(fmt::format("{}: {}", tokens.place(i), what)); };
    std::erase_if(loop_ends, [&](size_t last) { return last < i; });
    if (tokens[i] == "for") {
      const size_t close = tokens.partner(i + 1, ")");
      loop_ends.push_back(end_of_statement(tokens, i));
      if (!is_hardware_loop(tokens, i, close))
        warn("a hardware loop needs a uint16_t counter that starts at 0 and steps by 1");
      if (loop_ends.size() == kMaxLevels + 1) warn("hardware loops nest at most four deep");
    }
    if (tokens[i] == "while") warn("a while loop is no hardware loop");
    if (!loop_ends.empty() && (tokens[i] == "?" || (tokens[i] == "if" && tokens[i + 1] != "constexpr")))
      warn("a branch keeps its loop from being a hardware loop");
    const bool follows_type =
        tokens[i - 2] == ">" ||
        (is_word_character(tokens[i - 2].empty() ? ' ' : tokens[i - 2][0]) && tokens[i - 2] != "return");
    if (tokens[i] == "[" && is_word_character(tokens[i - 1][0]) && follows_type)
      warn("a vector function may not declare an array");
  }
}

}  // namespace

SourceFiles with_host_launches(const SourceFiles& files) {
  KernelKinds kinds;
  for (const auto& [name, source] : files) {
    if (source.find("__global__") != std::string::npos) find_kernels(Tokens(name, source), kinds);
  }
  SourceFiles changed = files;
  for (const auto& [name, source] : files) {
    if (source.find("<<<") != std::string::npos) changed[name] = rewritten(Tokens(name, source), source, kinds);
  }
  return changed;
}

std::vector<std::string> vector_function_warnings(const SourceFiles& files) {
  std::vector<std::string> warnings;
  for (const auto& [name, source] : files) {
    if (source.find("__simd_") == std::string::npos) continue;
    const Tokens tokens(name, source);
    for (size_t i = 0; (i = tokens.find(i, {"__simd_vf__", "__simd_callee__"})) < tokens.size();) {
      i = tokens.find(i, {"{", ";"});
      if (tokens[i] == "{") check_vector_function(tokens, i, warnings);
    }
  }
  return warnings;
}

}  // namespace tilefold::ascend
