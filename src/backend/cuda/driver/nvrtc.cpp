#include "backend/cuda/driver/nvrtc.h"

#include <algorithm>
#include <clocale>

#include "backend/cuda/driver/vendor_library.h"
#include "runtime/process_lock.h"
#include "support/environment.h"

namespace tilefold::cuda {
namespace {

constexpr int kOldestMajor = 12;

struct PackageFolders {
  std::vector<std::string> paths;
};

std::vector<std::string> candidates(int driver_major) {
  if (const std::optional<std::string> chosen = environment_variable("TILEFOLD_NVRTC")) return {*chosen};
  const auto guard = lock(Shared::Code);
  std::vector<std::string> paths;
  for (int major = driver_major; major >= kOldestMajor; --major) {
    const std::string file = fmt::format("libnvrtc.so.{}", major);
    const std::string package = major == kOldestMajor ? "cuda_nvrtc" : fmt::format("cu{}", major);
    for (const std::string& folder : process_wide<PackageFolders>().paths)
      paths.push_back(fmt::format("{}/nvidia/{}/lib/{}", folder, package, file));
    paths.push_back(file);
    paths.push_back("/usr/local/cuda/lib64/" + file);
  }
  return paths;
}

/// NVRTC may leave its thread in the "C" locale, where Python reads files as ASCII, and version 12.1 also resets the
/// process's format of numbers. This guard gives it that locale, and then restores the caller's.
class LocaleForNvrtc {
 public:
  LocaleForNvrtc() = default;
  LocaleForNvrtc(const LocaleForNvrtc&) = delete;
  LocaleForNvrtc& operator=(const LocaleForNvrtc&) = delete;
  ~LocaleForNvrtc() {
    uselocale(of_thread_);
    freelocale(lent_);
    // If the format was already "C", a compilation on another thread may have set it, and will restore it.
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only where NVRTC has just done the same.
    if (numbers_ != "C" && numbers_ != format_of_numbers()) static_cast<void>(setlocale(LC_NUMERIC, numbers_.c_str()));
  }

 private:
  // NOLINTNEXTLINE(concurrency-mt-unsafe): it only asks.
  static std::string format_of_numbers() { return setlocale(LC_NUMERIC, nullptr); }

  std::string numbers_ = format_of_numbers();
  locale_t lent_ = newlocale(LC_ALL_MASK, "C", nullptr);
  locale_t of_thread_ = uselocale(lent_);
};

void expect_nvrtc(int status, std::string_view action) {
  if (status != 0) fail<DeviceError>("NVRTC cannot {}: its status is {}", action, status);
}

std::string fetched(Handle program, int (*size_of)(Handle, size_t*), int (*fetch)(Handle, char*)) {
  size_t size = 0;
  expect_nvrtc(size_of(program, &size), "measure its output");
  std::string bytes(size, '\0');
  if (size > 0) expect_nvrtc(fetch(program, bytes.data()), "give its output");
  return bytes;
}

}  // namespace

Nvrtc::Nvrtc(int driver_major, int architecture) : architecture_(architecture) {
  const LocaleForNvrtc locale;
  std::string error;
  for (const std::string& path : candidates(driver_major)) {
    const VendorLibrary library(path);
    error = library.error();
    if (!library.is_loaded()) continue;
    bind(library);
    if (architectures_.front() <= architecture) return;
  }
  if (!architectures_.empty()) {
    fail<DeviceError>("NVRTC {} does not compile for sm_{}, as its oldest is sm_{}; install tilefold[cuda12]", version_,
                      architecture, architectures_.front());
  }
  fail<DeviceError>(
      "NVRTC for CUDA {} cannot be loaded ({}); install tilefold[{}], or set TILEFOLD_NVRTC to the library's path",
      driver_major, error, driver_major == kOldestMajor ? "cuda12" : "cuda");
}

void Nvrtc::bind(const VendorLibrary& library) {
  NvrtcCalls& calls = calls_;
  TILEFOLD_NVRTC_CALLS(TILEFOLD_RESOLVE)
  int minor = 0;
  int count = 0;
  expect_nvrtc(calls.version(&major_, &minor), "tell its version");
  version_ = fmt::format("{}.{}", major_, minor);
  // NVRTC opens this by its name when it compiles, and some wheels do not tell the linker to look beside it.
  const VendorLibrary builtins(library.folder() + "libnvrtc-builtins.so." + version_);
  expect_nvrtc(calls.architecture_count(&count), "list its architectures");
  architectures_.resize(count);
  expect_nvrtc(calls.architectures(architectures_.data()), "list its architectures");
}

void Nvrtc::search_packages(std::vector<std::string> folders) {
  const auto guard = lock(Shared::Code);
  process_wide<PackageFolders>().paths = std::move(folders);
}

std::vector<std::string> Nvrtc::options() const {
  const int nearest = *std::prev(std::ranges::upper_bound(architectures_, architecture_));
  // Before version 13.2, a generic lambda counts as host code unless the default is the device.
  std::vector<std::string> options = {
      fmt::format("--gpu-architecture={}_{}", nearest == architecture_ ? "sm" : "compute", nearest), "--std=c++17",
      "--fmad=false", "--device-as-default-execution-space", "--ptxas-options=-v"};
  // Its own cache would only repeat ours.
  if (major_ >= 13) options.emplace_back("--no-cache");
  return options;
}

std::string Nvrtc::key_of(const Unit& unit) const {
  std::string key = fmt::format("NVRTC {}\n{}", version_, unit.text);
  for (const std::string& option : options()) key += option;
  for (const auto& header : unit.headers) key += header.second;
  return key;
}

Nvrtc::Output Nvrtc::compile(const Unit& unit) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : unit.headers) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  const std::vector<std::string> chosen = options();
  std::vector<const char*> words(chosen.size());
  std::ranges::transform(chosen, words.begin(), &std::string::c_str);

  const LocaleForNvrtc locale;
  Handle program = nullptr;
  expect_nvrtc(calls_.create(&program, unit.text.c_str(), "tilefold.cu", static_cast<int>(names.size()), texts.data(),
                             names.data()),
               "take a program");
  const std::shared_ptr<void> owner(program, [&](Handle owned) { calls_.destroy(&owned); });
  const int status = calls_.compile(program, static_cast<int>(words.size()), words.data());
  Output output{.log = fetched(program, calls_.log_size, calls_.log)};
  std::erase(output.log, '\0');
  if (status != 0 && unit.has_bodies)
    fail<ValueError>("the source of a custom operation does not compile:\n{}", output.log.substr(0, 4000));
  if (status != 0)
    fail<InternalError>("NVRTC {} fails with status {}:\n{}", version_, status, output.log.substr(0, 4000));
  output.image = std::ranges::count(architectures_, architecture_) > 0
                     ? fetched(program, calls_.cubin_size, calls_.cubin)
                     : fetched(program, calls_.ptx_size, calls_.ptx);
  return output;
}

}  // namespace tilefold::cuda
