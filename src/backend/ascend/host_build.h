#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ascend_sim/machine.h"
#include "backend/ascend/chip.h"
#include "backend/source/host_library.h"

namespace tilefold::ascend {

/// The build that compiles `units`, which are among `files`, for the model. Headers that are not among the files are
/// looked for in `other_headers`.
HostBuild build_for_model(const SourceFiles& files, const std::vector<std::string>& units, const Chip& chip,
                          const std::filesystem::path& other_headers = {});

/// Ascend's compiler builds an .asc file a second time, for the host. This does so too, and gives what goes wrong.
std::optional<std::string> host_pass_error(HostBuild build);

/// A program that has been built for the model, and loaded.
class ModelProgram {
 public:
  /// For files that need no other headers. It is shared while anyone holds it, and kept in the disk cache.
  static std::shared_ptr<const ModelProgram> cached(const SourceFiles& files, const std::string& unit,
                                                    const Chip& chip);

  explicit ModelProgram(std::string_view library) : library_(library) {}

  /// Calls one of its functions, with the machine attached. Only one call runs at a time.
  template <class Signature, class... Arguments>
  auto call(ascend_sim::Machine& machine, const char* function, const Arguments&... arguments) const {
    auto* const entry = reinterpret_cast<Signature*>(library_.symbol(function));
    const std::lock_guard turn(mutex_);
    *static_cast<ascend_sim::Machine**>(library_.symbol("ascend_sim_machine")) = &machine;
    return entry(arguments...);
  }

 private:
  HostLibrary library_;
  mutable std::mutex mutex_;
};

}  // namespace tilefold::ascend
