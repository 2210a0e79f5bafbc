#include "backend/cpu/codegen/module.h"

namespace tilefold::cpu {

std::string emit_module(const Target& target, const Stage& stage, const LoopForm& form) {
  IrWriter out;
  std::visit([&](const auto& own) { emit_functions(out, target, stage, own); }, form);
  return out.text();
}

}  // namespace tilefold::cpu
