#include "engine/project_files.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <ranges>

#include "runtime/files.h"
#include "support/fail.h"

namespace tilefold {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path) {
  throw fs::filesystem_error("cannot write", path, std::error_code(errno, std::generic_category()));
}

/// Whether `path` does not yet hold `text`. Throws if it holds something else that may not be replaced.
bool needs_writing(const fs::path& path, const std::string& text, bool overwrite) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return true;
  if (!fs::is_regular_file(status)) fail<ValueError>("{} is not a regular file", path.string());
  if (fs::file_size(path) == text.size() && read_file(path) == text) return false;
  if (!overwrite) {
    fail<ValueError>("{} is there already, with other contents; choose another directory, or ask to overwrite",
                     path.string());
  }
  // `access` lets root write anything, so the mode is checked too.
  constexpr fs::perms kAnyWrite = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if ((status.permissions() & kAnyWrite) == fs::perms::none || access(path.c_str(), W_OK) != 0)
    fail<ValueError>("{} is read-only; make it writable, or choose another directory", path.string());
  return true;
}

/// Gives `draft` the mode and the group of the file that it will replace, and its owner if we may.
void copy_permissions(const fs::path& old, const fs::path& draft) {
  struct stat status = {};
  if (stat(old.c_str(), &status) != 0) fail_to_write(old);
  const bool has_group = chown(draft.c_str(), status.st_uid, status.st_gid) == 0 ||
                         chown(draft.c_str(), static_cast<uid_t>(-1), status.st_gid) == 0;
  const bool group_matters = (status.st_mode & S_IRWXG) >> 3 != (status.st_mode & S_IRWXO);
  if (!has_group && group_matters) {
    fail<ValueError>("{} would lose its group, which you are not in; remove it first, or choose another directory",
                     old.string());
  }
  fs::permissions(draft, static_cast<fs::perms>(status.st_mode) & fs::perms::mask);
}

/// Replaces several files together. Each is first written under another name, and the old files are kept until all
/// the new ones are in place. Unless `commit` returns, the destructor undoes everything.
class Replacement {
 public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  ~Replacement() {
    std::error_code ignored;
    for (const auto& [from, to] : renames_ | std::views::reverse) fs::rename(to, from, ignored);
    for (const File& file : files_) fs::remove(file.draft, ignored);
    for (const fs::path& folder : new_folders_ | std::views::reverse) fs::remove(folder, ignored);
  }

  void add(const fs::path& path, std::string_view text) {
    make_folder(path.parent_path());
    const File& file = files_.emplace_back(File{path, beside(path, "partial"), beside(path, "old")});
    std::ofstream stream(file.draft, std::ios::binary);
    stream << text;
    stream.close();
    if (!stream) fail_to_write(path);
    if (fs::exists(path)) copy_permissions(path, file.draft);
  }

  void commit() {
    for (const File& file : files_) {
      if (fs::exists(file.path)) move(file.path, file.old);
      move(file.draft, file.path);
    }
    renames_.clear();
    new_folders_.clear();
    std::error_code ignored;
    for (const File& file : files_) fs::remove(file.old, ignored);
  }

 private:
  struct File {
    fs::path path;
    fs::path draft;
    fs::path old;
  };

  static fs::path beside(const fs::path& path, std::string_view suffix) {
    return path.parent_path() / fmt::format(".{}.{}.{}", path.filename().string(), thread_id(), suffix);
  }

  void make_folder(const fs::path& folder) {
    if (folder.empty() || fs::exists(folder)) return;
    make_folder(folder.parent_path());
    if (fs::create_directory(folder)) new_folders_.push_back(folder);
  }

  void move(const fs::path& from, const fs::path& to) {
    fs::rename(from, to);
    renames_.emplace_back(from, to);
  }

  std::vector<File> files_;
  std::vector<fs::path> new_folders_;
  std::vector<std::pair<fs::path, fs::path>> renames_;
};

}  // namespace

std::vector<fs::path> write_project(const SourceFiles& files, const fs::path& directory, bool overwrite) {
  std::vector<fs::path> paths;
  Replacement replacement;
  for (const auto& [name, text] : files) {
    const fs::path& path = paths.emplace_back(directory / name);
    if (needs_writing(path, text, overwrite)) replacement.add(path, text);
  }
  replacement.commit();
  return paths;
}

}  // namespace tilefold
