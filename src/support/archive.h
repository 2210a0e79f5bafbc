#pragma once

#include <array>
#include <bit>
#include <bitset>
#include <boost/pfr/core.hpp>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "support/fail.h"
#include "support/hash.h"

// Serialises values, to hash them or to send them to another process. A struct is written field by field. Boost.PFR
// finds the fields, so a new one cannot be forgotten. A type that is not an aggregate, or that is part of a stored
// format, lists its fields in a function `fields(archive, value)`, which serves both for writing and for reading.
//
// Integers and enums take eight bytes, little-endian. A string or a list is preceded by its length. Partial states are
// stored in this encoding (engine/partial_state.cpp), so it must not change.

namespace tilefold {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept IntegerOrEnum = std::is_integral_v<T> || std::is_enum_v<T>;

template <class T, class Archive>
concept ListsItsFields = requires(Archive& archive, T& value) { fields(archive, value); };

class ArchiveWriter {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (add(values), ...);
  }

  const std::string& bytes() const { return bytes_; }
  /// The bytes, preceded by a line with the title and their checksum. This is what ArchiveReader takes.
  std::string sealed(std::string_view title) const {
    return fmt::format("{} {}\n", title, fingerprint(bytes_)) + bytes_;
  }

 private:
  template <class T>
  void add(const T& value) {
    if constexpr (IntegerOrEnum<T>) {
      const auto word = static_cast<uint64_t>(value);  // NOLINT(bugprone-signed-char-misuse): int8_t is a number.
      bytes_.append(reinterpret_cast<const char*>(&word), sizeof(word));
    } else if constexpr (ListsItsFields<T, ArchiveWriter>) {
      fields(*this, const_cast<T&>(value));  // With a writer, `fields` only reads the value.
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      add(std::string_view(value).size());
      bytes_ += value;
    } else if constexpr (std::ranges::sized_range<T>) {
      add(std::ranges::size(value));
      for (const auto& item : value) add(item);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->add(field); });
    }
  }
  template <size_t Bits>
  void add(const std::bitset<Bits>& set) {
    add(set.to_ullong());
  }
  template <class T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <class T>
  void add(const std::shared_ptr<T>& maybe) {
    add(maybe != nullptr);
    if (maybe) add(*maybe);
  }
  template <class... T>
  void add(const std::variant<T...>& choice) {
    add(choice.index());
    std::visit([this](const auto& chosen) { this->add(chosen); }, choice);
  }

  std::string bytes_;
};

/// A 128-bit hash of every field of the values, for use as a cache key.
template <class... T>
Digest digest_of_fields(const T&... values) {
  ArchiveWriter archive;  // NOLINT(misc-const-correctness): a false alarm on a pack.
  archive(values...);
  return digest_of(archive.bytes());
}

/// The same hash as text.
template <class... T>
std::string fingerprint_of(const T&... values) {
  ArchiveWriter archive;  // NOLINT(misc-const-correctness)
  archive(values...);
  return fingerprint(archive.bytes());
}

/// Reads what `ArchiveWriter::sealed` wrote. Throws a ValueError if the title differs or the bytes are damaged.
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

  template <class T>
  void take(T& value) {
    if constexpr (IntegerOrEnum<T>) {
      value = static_cast<T>(take_word());
    } else if constexpr (ListsItsFields<T, ArchiveReader>) {
      fields(*this, value);
    } else if constexpr (std::ranges::sized_range<T>) {
      for (uint64_t left = take_word(); left > 0; --left) {
        std::ranges::range_value_t<T> item{};
        take(item);
        value.push_back(std::move(item));
      }
    } else {
      boost::pfr::for_each_field(value, [this](auto& field) { this->take(field); });
    }
  }
  void take(std::string& text) { text = take_bytes(take_word()); }
  template <class T, size_t Size>
  void take(std::array<T, Size>& items) {
    expect(take_word() == Size);
    for (T& item : items) take(item);
  }
  template <size_t Bits>
  void take(std::bitset<Bits>& set) {
    set = take_word();
  }
  template <class T>
  void take(std::optional<T>& maybe) {
    if (take_word() != 0) take(maybe.emplace());
  }
  /// A shared object cannot be rebuilt in another process, so only a null pointer can be read.
  template <class T>
  void take(std::shared_ptr<T>& /*shared*/) {
    expect(take_word() == 0);
  }
  template <class... T>
  void take(std::variant<T...>& choice) {
    const uint64_t chosen = take_word();
    expect(chosen < sizeof...(T));
    uint64_t index = 0;
    ((index++ == chosen ? take(choice.template emplace<T>()) : void()), ...);
  }

  std::string title_;
  std::string_view rest_;
};

}  // namespace tilefold
