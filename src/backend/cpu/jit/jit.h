#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backend/cpu/target.h"

namespace tilefold::cpu {

/// Machine code in this process's memory, for as long as the object lives.
class LoadedObject {
 public:
  /// Throws an InternalError if the bytes are no object file.
  explicit LoadedObject(std::string_view object_file);
  LoadedObject(const LoadedObject&) = delete;
  LoadedObject& operator=(const LoadedObject&) = delete;
  ~LoadedObject();

  void* address_of(std::string_view function) const;

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

/// From LLVM IR to an object file. Throws a MemoryError if memory is short. For both, hold `put_off_forks()`.
std::string compile(const std::string& ir);

struct KernelModule {
  std::string ir;
  const InstructionSet* set;  ///< What it is compiled for. Null for this machine.
  std::string prefix;         ///< For the names of its functions.
};

/// One object file for any processor of this architecture, which exports only what `main_ir` defines. That declares the
/// kernels' functions.
std::string compile_together(const std::string& main_ir, std::span<const KernelModule> kernels);

/// For this machine. The kernels' functions are inlined into those of `main_ir`, and specialised for their arguments.
std::string compile_inlined(const std::string& main_ir, std::span<const KernelModule> kernels);

std::string assembly_of(const std::string& ir);

}  // namespace tilefold::cpu
