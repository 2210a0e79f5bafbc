#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tilefold {

/// What tuning has found on one machine: some numbers for each problem. A key has no tab or newline.
using TuningRecords = std::map<std::string, std::vector<int64_t>, std::less<>>;

/// A text file of records. Its first line is `tilefold-tuning 1`, and each other a key, a tab, and numbers.
class TuningStore {
 public:
  /// This machine's, beside the disk cache.
  static TuningStore from_environment();

  /// With an empty path nothing is kept.
  explicit TuningStore(std::filesystem::path path) : path_(std::move(path)) {}

  /// Never fails, and reads the file only if it has changed. Damaged lines are passed over, and so is all of a file of
  /// another version.
  std::shared_ptr<const TuningRecords> load() const;

  /// Throws a ValueError if `add` could not work, as far as that can be told without writing.
  void check_writable() const;
  /// Other processes see the file as it was or as it will be, and lose none of their own additions.
  void add(const TuningRecords& records) const;
  void clear() const;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilefold
