#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilefold {

// These throw std::filesystem::filesystem_error.

std::string read_file(const std::filesystem::path& path);

/// Creates missing folders. The write is atomic: afterwards the file is either unchanged or complete.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Differs between any two running threads, also of different processes. It is for the names of drafts.
int64_t thread_id();

/// A new directory, private to the user, that the destructor removes with its contents.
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
