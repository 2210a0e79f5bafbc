#pragma once

#include <string>

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/plan/form.h"

// Writes the LLVM IR of a stage's inner loops, already vectorised and unrolled, so that no optimisation pass need run.
// The code combines elements in exactly the problem's order, and takes sizes and strides as arguments. For a float32
// sum in the form FoldAlong with 4 chains, the heart of `leaves` is:
//
//     for each group of 4 steps:  chain[c] = fadd <16 x float> chain[c], (load step 4 * group + c)    for c in 0..3
//     store (chain[0] + chain[1]) + (chain[2] + chain[3]), plus the steps that are left, as the leaf's state

namespace tilefold::cpu {

/// Defines the functions that abi.h lists for the stage's kind.
std::string emit_module(const Target& target, const Stage& stage, const LoopForm& form);

// The parts of `emit_module`, one for each kind.
void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const MapForm& form);
void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const FoldForm& form);
void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const ScatterForm& form);
void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const ScanForm& form);
void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const WindowForm& form);

}  // namespace tilefold::cpu
