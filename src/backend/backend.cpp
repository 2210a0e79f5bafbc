#include "backend/backend.h"

#include "tilefold/error.h"

namespace tilefold {

CompiledProgram CompiledProgram::of(std::unique_ptr<Executable> whole) {
  CompiledProgram compiled;
  compiled.steps.push_back({std::move(whole)});
  return compiled;
}

SourceFiles BackendImpl::emit(std::span<const Example> /*examples*/, const ArgumentNames& /*names*/,
                              const EmitArgs& /*args*/) const {
  throw InternalError("this back end emits no source");
}

DeviceMemory& BackendImpl::memory(int32_t /*ordinal*/) const {
  throw InternalError("this back end has no memory of its own");
}

}  // namespace tilefold
