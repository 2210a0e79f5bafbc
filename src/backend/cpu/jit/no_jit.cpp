// Takes the place of jit.cpp in a build without LLVM.

#include "backend/cpu/jit/jit.h"
#include "tilefold/error.h"

namespace tilefold::cpu {
namespace {

[[noreturn]] void refuse() {
  throw ValueError(
      "this build has no cpu back end, since it was configured with TILEFOLD_CPU=OFF; choose another back end");
}

}  // namespace

struct LoadedObject::Library {};

LoadedObject::LoadedObject(std::string_view /*object_file*/) { refuse(); }
LoadedObject::~LoadedObject() = default;
// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void* LoadedObject::address_of(std::string_view /*function*/) const { refuse(); }
// `explain` still works, and describes the loop forms of a baseline processor.
const Target& host_target() {
  static const Target kBaseline{kInstructionSets[0]};
  return kBaseline;
}
std::string compile(const std::string& /*ir*/) { refuse(); }
std::string compile_together(const std::string& /*main_ir*/, std::span<const KernelModule> /*kernels*/) { refuse(); }
std::string compile_inlined(const std::string& /*main_ir*/, std::span<const KernelModule> /*kernels*/) { refuse(); }
std::string assembly_of(const std::string& /*ir*/) { refuse(); }

}  // namespace tilefold::cpu
