#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tilefold {

/// The results of tuning on one machine: a list of numbers for each problem. A key has no tab or newline.
using TuningRecords = std::map<std::string, std::vector<int64_t>, std::less<>>;

/// A text file of records. Its first line is `tilefold-tuning 1`, and each later line is a key, a tab and numbers.
class TuningStore {
 public:
  /// The store for this machine, which is kept beside the disk cache.
  static TuningStore from_environment();

  /// With an empty path nothing is kept.
  explicit TuningStore(std::filesystem::path path) : path_(std::move(path)) {}

  /// Never fails, and reads the file only if it has changed. Damaged lines are skipped, and a file of another version
  /// is ignored.
  std::shared_ptr<const TuningRecords> load() const;

  /// Throws a ValueError if `add` could not work, as far as that can be told without writing.
  void check_writable() const;
  /// The update is atomic, and keeps the records that other processes add at the same time.
  void add(const TuningRecords& records) const;
  void clear() const;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilefold
