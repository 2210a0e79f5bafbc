#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "support/fail.h"
#include "support/hash.h"

// Values as bytes. One function, `fields(archive, value)`, both writes a struct and reads it back. Integers and enums
// take eight bytes, the lowest first; a string or a list has its length before it.

namespace tilefold {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Word = std::is_integral_v<T> || std::is_enum_v<T>;

class ArchiveWriter {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (add(values), ...);
  }

  /// A line with the title and a checksum, and then the values.
  std::string sealed(std::string_view title) const {
    return fmt::format("{} {}\n", title, fingerprint(bytes_)) + bytes_;
  }

 private:
  template <Word T>
  void add(const T& value) {
    const auto word = static_cast<uint64_t>(value);
    bytes_.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }
  void add(const std::string& text) {
    add(text.size());
    bytes_ += text;
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }
  template <class T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <class T>
  void add(const T& value) {
    // `fields` only reads what a writer is given.
    fields(*this, const_cast<T&>(value));
  }

  std::string bytes_;
};

/// Throws a ValueError on bytes that no writer has made.
class ArchiveReader {
 public:
  ArchiveReader(std::string_view sealed, std::string_view title) : title_(title) {
    const std::string_view line = sealed.substr(0, sealed.find('\n'));
    const std::string_view found = line.substr(0, line.rfind(' '));
    if (found != title) {
      const bool is_of_the_kind = found.size() < 64 && found.starts_with(title.substr(0, title.rfind(' ')));
      fail<ValueError>("the bytes are {}; expected a {}", is_of_the_kind ? "of another version" : "of no known kind",
                       title);
    }
    rest_ = sealed.substr(std::min(line.size() + 1, sealed.size()));
    expect(line == fmt::format("{} {}", title, fingerprint(rest_)));
  }

  template <class... T>
  void operator()(T&... values) {
    (take(values), ...);
  }

  void expect(bool holds) const {
    if (!holds) fail<ValueError>("the {} is damaged or cut short", title_);
  }

 private:
  std::string_view take_bytes(uint64_t count) {
    expect(count <= rest_.size());
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }
  uint64_t take_word() {
    uint64_t word = 0;
    std::memcpy(&word, take_bytes(sizeof(word)).data(), sizeof(word));
    return word;
  }

  template <Word T>
  void take(T& value) {
    value = static_cast<T>(take_word());
  }
  void take(std::string& text) { text = take_bytes(take_word()); }
  template <class T>
  void take(std::vector<T>& items) {
    for (uint64_t left = take_word(); left > 0; --left) take(items.emplace_back());
  }
  template <class T>
  void take(std::optional<T>& maybe) {
    if (take_word() != 0) take(maybe.emplace());
  }
  template <class T>
  void take(T& value) {
    fields(*this, value);
  }

  std::string title_;
  std::string_view rest_;
};

}  // namespace tilefold
