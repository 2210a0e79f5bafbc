#include "support/hash.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tilefold {

uint64_t hash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return {digest.high64, digest.low64};
}

std::string fingerprint(std::string_view bytes) {
  const Digest digest = digest_of(bytes);
  return fmt::format("{:016x}{:016x}", digest[0], digest[1]);
}

}  // namespace tilefold
