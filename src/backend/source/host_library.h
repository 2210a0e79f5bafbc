#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold {

/// How the host's compiler, $CXX or else c++, builds a device's code against our model of the device.
struct HostBuild {
  /// Gives the bytes of a shared library. Throws a DeviceFault.
  std::string compile() const;
  /// Changes with anything that would change the library.
  std::string key() const;

  SourceFiles project;  ///< The compiler runs among these.
  SourceFiles model;    ///< Headers, which are on the include path too.
  std::string exports;  ///< The symbols that the library shows, as a version script lists them.
  std::vector<std::string> arguments;
};

/// Such a library, loaded.
class HostLibrary {
 public:
  explicit HostLibrary(std::string_view bytes);

  void* symbol(const std::string& name) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace tilefold
