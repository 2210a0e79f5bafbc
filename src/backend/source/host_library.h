#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold {

/// How the host's compiler, $CXX or else c++, builds CUDA or Ascend C source against our model of that hardware.
struct HostBuild {
  /// Returns the bytes of a shared library. Throws a DeviceFault.
  std::string compile() const;
  /// Changes with anything that would change the library.
  std::string key() const;

  SourceFiles project;  ///< The compiler's working directory.
  SourceFiles model;    ///< The model's headers, which go on the include path.
  std::string exports;  ///< The symbols to export, in the syntax of a linker's version script.
  std::vector<std::string> arguments;
};

/// A loaded library that a HostBuild has compiled.
class HostLibrary {
 public:
  explicit HostLibrary(std::string_view bytes);

  void* symbol(const std::string& name) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace tilefold
