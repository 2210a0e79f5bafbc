#include "runtime/tuning_store.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <sstream>
#include <system_error>

#include "platform/host.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr std::string_view kTuningMagic = "tilefold-tuning ";
constexpr int64_t kTuningVersion = 1;
constexpr off_t kMaxTuningBytes = off_t{16} << 20;

struct Contents {
  int64_t version = kTuningVersion;
  TuningRecords records;
};

Contents read_records(const std::filesystem::path& path) {
  Contents contents;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kMaxTuningBytes) return contents;
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line) || !line.starts_with(kTuningMagic)) return contents;
  std::from_chars(line.data() + kTuningMagic.size(), line.data() + line.size(), contents.version);
  // A last line without a newline is skipped, since it may have been cut short.
  while (contents.version == kTuningVersion && std::getline(file, line) && !file.eof()) {
    const size_t tab = line.find('\t');
    if (tab == std::string::npos) continue;
    std::istringstream numbers(line.substr(tab + 1));
    std::vector<int64_t> values;
    for (int64_t value = 0; numbers >> value;) values.push_back(value);
    if (numbers.eof() && !values.empty()) contents.records[line.substr(0, tab)] = std::move(values);
  }
  return contents;
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error) {
  fail<ValueError>("the tuning file {} cannot be written: {}", path.string(), std::generic_category().message(error));
}

struct LastLoaded {
  std::string identity;
  std::shared_ptr<const TuningRecords> records;
};

}  // namespace

TuningStore TuningStore::from_environment() {
  const std::filesystem::path directory = DiskCache::from_environment().directory();
  const auto guard = lock(Shared::Plans);
  // Cached, because CPUID is slow in a virtual machine.
  static const std::string kName = host_name() + ".tuning";
  return TuningStore(directory.empty() ? directory : directory / kName);
}

std::shared_ptr<const TuningRecords> TuningStore::load() const {
  struct stat status{};
  stat(path_.c_str(), &status);
  const std::string identity =
      fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  const auto guard = lock(Shared::Plans);
  auto& last = process_wide<LastLoaded>();
  if (last.identity != identity) last = {identity, std::make_shared<const TuningRecords>(read_records(path_).records)};
  return last.records;
}

void TuningStore::check_writable() const {
  if (path_.empty()) throw ValueError("there is no directory to keep tunings in; set TILEFOLD_CACHE_DIR");
  std::error_code error;
  if (std::filesystem::create_directories(path_.parent_path(), error))
    std::filesystem::permissions(path_.parent_path(), std::filesystem::perms::owner_all, error);
  if (error) fail_to_write(path_, error.value());
  if (access(path_.parent_path().c_str(), W_OK) != 0) fail_to_write(path_, errno);
  if (const int64_t version = read_records(path_).version; version > kTuningVersion) {
    fail<ValueError>(
        "the tuning file {} has version {}, and this Tilefold writes version {}; upgrade it, or move the file",
        path_.string(), version, kTuningVersion);
  }
}

void TuningStore::add(const TuningRecords& records) const {
  check_writable();
  // Lock the directory, because the file itself gets replaced. On file systems without locks, the last writer wins.
  const Descriptor directory(open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(directory.number(), LOCK_EX);
  TuningRecords all = records;
  all.merge(read_records(path_).records);
  std::string text = fmt::format("{}{}\n", kTuningMagic, kTuningVersion);
  for (const auto& [key, values] : all) text += fmt::format("{}\t{}\n", key, fmt::join(values, " "));

  std::string draft = path_.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.number() < 0) fail_to_write(path_, errno);
  errno = ENOSPC;  // A short write sets no errno, and means that the disk is full.
  if (write(file.number(), text.data(), text.size()) == std::ssize(text) && fsync(file.number()) == 0 &&
      rename(draft.c_str(), path_.c_str()) == 0) {
    return;
  }
  const int error = errno;
  unlink(draft.c_str());
  fail_to_write(path_, error);
}

void TuningStore::clear() const {
  if (unlink(path_.c_str()) != 0 && errno != ENOENT) fail_to_write(path_, errno);
}

}  // namespace tilefold
