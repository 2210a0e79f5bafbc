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
/// another user's writes is a miss, and one that cannot be written is dropped. So are those that were used longest ago,
/// when it has outgrown its size.
class DiskCache {
 public:
  static constexpr int64_t kDefaultBytes = int64_t{256} << 20;

  /// In TILEFOLD_CACHE_DIR, or else the user's cache directory.
  static DiskCache from_environment();

  /// With an empty path nothing is kept.
  explicit DiskCache(std::filesystem::path directory, int64_t most_bytes = kDefaultBytes)
      : directory_(std::move(directory)), most_bytes_(most_bytes) {}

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
  int64_t most_bytes_;
};

/// From the environment's disk cache, or else newly compiled and stored there.
std::string code_from_disk_or(std::string_view key, const std::function<std::string()>& compile);

/// How often that has done either in this process.
struct CodeCounts {
  int64_t compilations = 0;
  int64_t disk_hits = 0;
};
CodeCounts code_counts();

}  // namespace tilefold
