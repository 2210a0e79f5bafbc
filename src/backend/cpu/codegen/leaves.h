#pragma once

#include <vector>

#include "backend/cpu/codegen/ir/reader.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/leaf_program.h"

namespace tilefold::cpu {

/// Writes FoldFunctions::leaves, the only function of a fold that reads its elements.
void emit_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program,
                 const FoldForm& form);

/// The same for FoldBlocked. An `outer` step leads to the next strip of columns, and an `inner` step to the next row.
void emit_blocked_leaves(IrWriter& out, const Target& target, const Stage& stage, const FoldForm& form,
                         const FoldBlocked& loop);

/// What all the leaves of one call to `leaves` share.
struct LeafContext {
  const Target& target;
  const Stage& stage;
  const FoldForm& form;
  const LeafProgram& program;
  SweepEmitter sweep;
  StepRegs steps;
  std::vector<StateMemory> tags;  ///< For each pass, a table of every step's tags.
};

/// Writes the code for one vector of leaves in the form FoldRowwise, and gives their states.
Regs emit_rowwise_leaves(const LeafContext& context, int64_t chains, const Regs& cursor);

}  // namespace tilefold::cpu
