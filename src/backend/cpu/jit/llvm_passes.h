// Our IR is vectorised and unrolled already, so little of LLVM's optimiser is linked, and less is run.

#pragma once

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tilefold::cpu {

/// Our loops carry whole cursors. The code generator alone would keep the fields that nothing reads, and spill others.
void remove_dead_code(llvm::Module& module);

/// Inlines every call of a function that the module defines, and makes use of the constants that it passes: short loops
/// unroll, and cursors and states move from the stack to registers. Arithmetic on floats stays as it is. A module
/// without such calls is left alone.
void inline_and_specialise(llvm::Module& module, const llvm::TargetMachine& machine);

}  // namespace tilefold::cpu
