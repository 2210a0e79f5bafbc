#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <system_error>
#include <vector>

#include "support/environment.h"
#include "support/hash.h"

namespace tilefold {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;
constexpr std::string_view kExtension = ".tilefold-kernel";
constexpr off_t kMaxEntryBytes = off_t{64} << 20;

/// The line that starts an entry. It ties the contents to their key, so a renamed file counts as damaged.
std::string header_of(std::string_view key, std::string_view contents) {
  return fmt::format("tilefold {} {} {}\n", kFormatVersion, fingerprint(key), fingerprint(contents));
}

/// Entries are executable code, so a file is trusted only if no other user could have written it.
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> read_private_file(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kMaxEntryBytes) return {};
  if (!is_private(status)) return {};
  std::string bytes(status.st_size, '\0');
  if (read(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) return {};
  return bytes;
}

fs::path directory_from_environment() {
  if (const auto chosen = environment_variable("TILEFOLD_CACHE_DIR")) return *chosen;
  if (const auto caches = environment_variable("XDG_CACHE_HOME")) return fs::path(*caches) / "tilefold";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache/tilefold";
  return {};
}

/// The bytes stored since this process last measured the directory. It starts high, so that the first store measures.
constinit std::atomic<int64_t> unmeasured_bytes = std::numeric_limits<int64_t>::max() / 2;
constinit std::atomic<int64_t> compilations = 0;
constinit std::atomic<int64_t> disk_hits = 0;

}  // namespace

DiskCache DiskCache::from_environment() {
  const int64_t max_bytes = count_from_environment("TILEFOLD_CACHE_MIB", int64_t{1} << 20).value_or(kDefaultBytes >> 20)
                            << 20;
  return DiskCache(directory_from_environment(), max_bytes);
}

bool DiskCache::is_usable() const {
  struct stat status{};
  return stat(directory_.c_str(), &status) == 0 && is_private(status);
}

fs::path DiskCache::path_of(std::string_view key) const { return directory_ / fingerprint(key).append(kExtension); }

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (!is_usable()) return {};
  const int descriptor = open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return {};
  const std::optional<std::string> entry = read_private_file(descriptor);
  if (entry) futimens(descriptor, nullptr);  // Marks it as recently used, for `trim`.
  close(descriptor);
  if (!entry) return {};
  const size_t header_bytes = entry->find('\n') + 1;
  std::string contents = entry->substr(header_bytes);
  if (entry->substr(0, header_bytes) != header_of(key, contents)) return {};
  return contents;
}

void DiskCache::store(std::string_view key, std::string_view contents) const {
  if (directory_.empty()) return;
  std::error_code ignored;
  if (fs::create_directories(directory_, ignored)) fs::permissions(directory_, fs::perms::owner_all, ignored);
  if (!is_usable()) return;

  // Writing a temporary file and renaming it is atomic for other processes.
  std::string draft = directory_ / std::string("draft-XXXXXX").append(kExtension);
  const int descriptor = mkostemps(draft.data(), kExtension.size(), O_CLOEXEC);
  if (descriptor < 0) return;
  const std::string entry = header_of(key, contents).append(contents);
  const bool is_written = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) != 0 || !is_written || rename(draft.c_str(), path_of(key).c_str()) != 0) unlink(draft.c_str());
  unmeasured_bytes += std::ssize(entry);
  if (unmeasured_bytes > max_bytes_ / 8) trim();
}

/// Removes the least recently used files, leaving room for what may be stored before the next trim. That also clears
/// the temporary files of killed processes.
void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  unmeasured_bytes = 0;
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(directory_, error); !error && file != fs::end(file); file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    std::error_code gone;
    Entry entry{file->last_write_time(gone), static_cast<int64_t>(file->file_size(gone)), file->path()};
    if (!gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  for (int64_t total = 0; const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_ - max_bytes_ / 8) unlink(entry.path.c_str());
  }
}

void DiskCache::clear() const {
  std::error_code error;
  for (fs::directory_iterator file(directory_, error); !error && file != fs::end(file); file.increment(error)) {
    if (file->path().extension() == kExtension) unlink(file->path().c_str());
  }
}

std::string code_from_disk_or(std::string_view key, const std::function<std::string()>& compile) {
  const DiskCache disk = DiskCache::from_environment();
  if (std::optional<std::string> stored = disk.load(key)) {
    ++disk_hits;
    return std::move(*stored);
  }
  std::string compiled = compile();
  ++compilations;
  disk.store(key, compiled);
  return compiled;
}

CodeCounts code_counts() { return {compilations, disk_hits}; }

}  // namespace tilefold
