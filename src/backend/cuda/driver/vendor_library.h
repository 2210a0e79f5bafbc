#pragma once

#include <dlfcn.h>

#include <climits>
#include <string>

#include "support/fail.h"

namespace tilefold::cuda {

/// One of NVIDIA's libraries. It is never unloaded.
class VendorLibrary {
 public:
  explicit VendorLibrary(std::string path)
      : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    if (handle_ == nullptr) error_ = dlerror();
  }

  bool is_loaded() const { return handle_ != nullptr; }
  const std::string& error() const { return error_; }

  /// The folder that the linker found it in, with a slash at the end.
  std::string folder() const {
    std::string origin(PATH_MAX, '\0');
    return dlinfo(handle_, RTLD_DI_ORIGIN, origin.data()) == 0 ? origin.substr(0, origin.find('\0')) + '/' : "";
  }

  template <class Pointer>
  void resolve(const char* symbol, Pointer& function) const {
    function = reinterpret_cast<Pointer>(dlsym(handle_, symbol));
    if (function == nullptr) fail<DeviceError>("{} has no {}; CUDA 12.1 or later is needed", path_, symbol);
  }

 private:
  std::string path_;
  void* handle_;
  std::string error_;
};

}  // namespace tilefold::cuda
