#include "runtime/files.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tilefold {
namespace {

[[noreturn]] void fail_on(const char* action, const std::filesystem::path& path, int code = errno) {
  throw std::filesystem::filesystem_error(action, path, std::error_code(code, std::generic_category()));
}

}  // namespace

// glibc has `gettid` only from 2.30 on.
int64_t thread_id() { return syscall(SYS_gettid); }

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail_on("cannot read", path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
  const std::filesystem::path draft = path.string() + fmt::format(".{}.partial", thread_id());
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int code = errno;
  unlink(draft.c_str());
  fail_on("cannot write", path, code);
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = std::filesystem::absolute(std::filesystem::temp_directory_path()) / "tilefold-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail_on("cannot make a directory", pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tilefold
