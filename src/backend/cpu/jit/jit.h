#pragma once

#include <memory>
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

std::string assembly_of(const std::string& ir);

}  // namespace tilefold::cpu
