#include "backend/cpu/jit/llvm_passes.h"

#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <vector>

namespace tilefold::cpu {
namespace {

template <class Kind>
std::vector<Kind*> all_in(llvm::Function& function) {
  std::vector<Kind*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* const own = llvm::dyn_cast<Kind>(&instruction)) found.push_back(own);
  }
  return found;
}

/// Gives whether there were any.
bool inline_calls(llvm::Function& function) {
  bool has_inlined = false;
  for (llvm::CallInst* call : all_in<llvm::CallInst>(function)) {
    if (call->isInlineAsm() || call->getCalledFunction()->isDeclaration()) continue;
    llvm::InlineFunctionInfo info;
    has_inlined =
        llvm::InlineFunction(*call, info, false, nullptr, /*InsertLifetime=*/false).isSuccess() || has_inlined;
  }
  return has_inlined;
}

/// Our addresses are integers, which LLVM does not follow. This turns `inttoptr(ptrtoint(p) + constants)` into `p` with
/// an offset.
void recover_pointers(llvm::Function& function) {
  for (llvm::IntToPtrInst* cast : all_in<llvm::IntToPtrInst>(function)) {
    llvm::Value* base = cast->getOperand(0);
    uint64_t offset = 0;
    while (const auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(base)) {
      const bool is_add = sum->getOpcode() == llvm::Instruction::Add;
      const unsigned place = is_add && llvm::isa<llvm::ConstantInt>(sum->getOperand(0)) ? 0 : 1;
      const auto* const constant = llvm::dyn_cast<llvm::ConstantInt>(sum->getOperand(place));
      if (constant == nullptr || (!is_add && sum->getOpcode() != llvm::Instruction::Sub)) break;
      offset += is_add ? constant->getZExtValue() : -constant->getZExtValue();
      base = sum->getOperand(1 - place);
    }
    if (auto* const source = llvm::dyn_cast<llvm::PtrToIntInst>(base)) {
      llvm::IRBuilder<> builder(cast);
      cast->replaceAllUsesWith(builder.CreatePtrAdd(source->getPointerOperand(), builder.getInt64(offset)));
      cast->eraseFromParent();
    }
  }
}

void specialise(llvm::Function& function, const llvm::TargetMachine& machine) {
  // What is so small is in cache, or too near to fetch ahead.
  for (llvm::IntrinsicInst* call : all_in<llvm::IntrinsicInst>(function)) {
    if (call->getIntrinsicID() == llvm::Intrinsic::prefetch) call->eraseFromParent();
  }
  constexpr int kUnrolledCost = 600;
  llvm::legacy::FunctionPassManager passes(function.getParent());
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass(/*UseMemorySSA=*/true));
  passes.add(llvm::createInstSimplifyLegacyPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLoopUnrollPass(2, false, false, kUnrolledCost, -1, /*AllowPartial=*/0, /*Runtime=*/0,
                                        /*UpperBound=*/0, /*AllowPeeling=*/0));
  passes.doInitialization();
  // Each round lets the next see through one more level of cursors and loops.
  constexpr int kRounds = 6;
  for (int round = 0; round < kRounds; ++round) {
    recover_pointers(function);
    passes.run(function);
  }
  passes.doFinalization();
}

}  // namespace

void remove_dead_code(llvm::Module& module) {
  llvm::FunctionAnalysisManager analyses;
  analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
  analyses.registerPass([] { return llvm::PostDominatorTreeAnalysis(); });
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) llvm::ADCEPass().run(function, analyses);
  }
}

void inline_and_specialise(llvm::Module& module, const llvm::TargetMachine& machine) {
  bool has_inlined = false;
  for (llvm::Function& function : module) {
    if (!inline_calls(function)) continue;
    has_inlined = true;
    specialise(function, machine);
  }
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (has_inlined && function.hasPrivateLinkage()) function.eraseFromParent();
  }
}

}  // namespace tilefold::cpu
