#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilefold {

/// For hash tables.
uint64_t hash(std::string_view bytes);

/// A 128-bit hash, which is wide enough to treat equal digests as equal bytes.
using Digest = std::array<uint64_t, 2>;
Digest digest_of(std::string_view bytes);

/// The digest as 32 hexadecimal digits.
std::string fingerprint(std::string_view bytes);

}  // namespace tilefold
