#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tilefold/custom.h"

namespace tilefold {

/// The most inputs and results of one custom operation.
inline constexpr int64_t kMaxCustomOperands = 30;

/// A custom operation whose signature has been read and whose options have been checked.
struct CustomDefinition {
  struct Map {
    std::string to_string() const;

    bool is_known = true;
    bool is_batched = false;
    std::string letters = {};
  };

  /// Throws a ValueError.
  CustomDefinition(const std::optional<std::string>& signature, TileBody body, CustomArgs args);

  TileBody body;
  CustomArgs args;
  std::optional<std::vector<Map>> inputs;  ///< Without a signature there may be any number.
  std::vector<Map> results;
  /// The name in letters, digits and underscores, which may stand anywhere in emitted source.
  std::string label;
  uint64_t serial;  ///< Tells it from every other in the process.
  /// An interpreter runs the body, so each call of it is expensive and tiles should be few.
  bool is_interpreted = false;
};

/// Throws a ValueError if there is no function, or no `in_dtypes`.
TileBody body_of(TileFunction function, const CustomArgs& args);

}  // namespace tilefold
