#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "support/fail.h"

// For tables that have a named row for each value of an enum.

namespace tilefold {

/// Whether the enum's values can index the table.
constexpr bool is_in_enum_order(const auto& table, auto key) {
  size_t index = 0;
  return std::ranges::all_of(table, [&](const auto& row) { return static_cast<size_t>(row.*key) == index++; });
}

/// Throws a ValueError that there is no such `what`.
const auto& row_named(const auto& table, std::string_view name, std::string_view what) {
  const auto* found = std::ranges::find_if(table, [&](const auto& row) { return row.name == name; });
  if (found == table.end()) fail<ValueError>("there is no {} '{}'", what, name);
  return *found;
}

}  // namespace tilefold
