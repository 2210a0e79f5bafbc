#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilefold {

// These throw std::filesystem::filesystem_error.

std::string read_file(const std::filesystem::path& path);

/// Makes the folders that it needs. The file is afterwards either as it was or whole.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// A new directory, private to the user, that is removed with all it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilefold
