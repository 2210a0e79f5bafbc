#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tilefold {

/// Byte strings kept in files between processes. It never fails: an entry that is missing, damaged or open to
/// another user's writes is a miss, and one that cannot be written is dropped. When the cache outgrows its size, the
/// least recently used entries are removed.
class DiskCache {
 public:
  static constexpr int64_t kDefaultBytes = int64_t{256} << 20;

  /// In TILEFOLD_CACHE_DIR, or else the user's cache directory.
  static DiskCache from_environment();

  /// With an empty path nothing is kept.
  explicit DiskCache(std::filesystem::path directory, int64_t max_bytes = kDefaultBytes)
      : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view contents) const;
  /// Removes the entries, and no other file.
  void clear() const;

  const std::filesystem::path& directory() const { return directory_; }

 private:
  std::filesystem::path path_of(std::string_view key) const;
  /// Whether there is a directory, and no other user could change what it holds.
  bool is_usable() const;
  void trim() const;

  std::filesystem::path directory_;
  int64_t max_bytes_;
};

/// Returns the code for `key` from the default disk cache. On a miss, compiles it and stores it there.
std::string code_from_disk_or(std::string_view key, const std::function<std::string()>& compile);

/// How often `code_from_disk_or` has compiled, and how often it has hit, in this process.
struct CodeCounts {
  int64_t compilations = 0;
  int64_t disk_hits = 0;
};
CodeCounts code_counts();

}  // namespace tilefold
