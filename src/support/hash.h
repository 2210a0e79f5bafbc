#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilefold {

/// For hash tables.
uint64_t hash(std::string_view bytes);

/// 128 bits as 32 hexadecimal digits: wide enough to stand for the bytes themselves.
std::string fingerprint(std::string_view bytes);

}  // namespace tilefold
