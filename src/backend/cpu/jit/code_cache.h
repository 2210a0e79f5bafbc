#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "backend/cpu/abi.h"
#include "backend/cpu/jit/jit.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

class Code {
 public:
  Code(std::string_view object_file, const Stage& stage, const Form& form);
  const Functions& functions() const { return functions_; }

 private:
  LoadedObject object_;
  Functions functions_;
};

/// From memory, from disk, or else newly compiled.
std::shared_ptr<const Code> code_for(const Stage& stage, const Form& form);

/// Empties the cache in memory and on disk. Code that a plan still holds stays valid.
void forget_code();

}  // namespace tilefold::cpu
