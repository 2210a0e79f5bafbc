#pragma once

#include <vector>

#include "backend/cpu/codegen/ir/reader.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/leaf_program.h"

namespace tilefold::cpu {

/// What all the leaves of one call to `leaves` share.
struct LeafContext {
  const Target& target;
  const Stage& stage;
  const Form& form;
  const LeafProgram& program;
  SweepEmitter sweep;
  StepRegs steps;
  std::vector<StateMemory> labels;  ///< For each pass, those of every step. Blocks compute their own.
};

}  // namespace tilefold::cpu
