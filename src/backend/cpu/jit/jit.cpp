// With llvm_passes.cpp, the only file that touches LLVM.

#include "backend/cpu/jit/jit.h"

#include <llvm/AsmParser/Parser.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutorProcessControl.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <new>
#include <set>
#include <tuple>

#include "backend/cpu/jit/llvm_passes.h"
#include "platform/processor.h"
#include "runtime/allocator.h"
#include "runtime/per_thread.h"
#include "runtime/process_lock.h"
#include "support/environment.h"
#include "support/fail.h"

namespace tilefold::cpu {
namespace {

namespace orc = llvm::orc;

// LLVM is built without exceptions, so it cannot clean up after a failed allocation. We therefore enter it only when
// there is room. If another thread then takes that room, whatever LLVM was working on is abandoned, never destroyed.
// That is a last resort: not every frame of its code generator can be unwound.

/// Compiling took up to 45 bytes of heap for each byte of IR, on modules of 24 KB to 2 MB. The linker holds a few
/// copies of the object file.
constexpr int64_t kCompilerBytes = int64_t{4} << 20;
constexpr int64_t kCompilerBytesPerByte = 100;
constexpr int64_t kLinkerBytes = int64_t{2} << 20;
constexpr int64_t kLinkerBytesPerByte = 16;

void expect_room(int64_t bytes) {
  if (!has_room_for(bytes)) fail<MemoryError>("cannot allocate the {} bytes that preparing a kernel may take", bytes);
}

void check(llvm::Error error) {
  if (!error) return;
  const std::string message = llvm::toString(std::move(error));
  // The linker passes on the failure of `mmap` only as text, or as the symbols that are missing because of it.
  expect_room(kLinkerBytes);
  fail<InternalError>("LLVM: {}", message);
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

/// Set up apart from the linker, since a process whose kernels are all on disk never needs it.
struct CodeGenerator {
  CodeGenerator() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // These passes are slow. Our loops share their own multiplications (see `StepNumber`), and the scheduler
    // would undo the interleaving of registers that hides a polynomial's latency. The options are our private LLVM's.
    for (const auto& [option, value] :
         {std::pair("disable-lsr", "true"), {"disable-post-ra", "true"}, {"enable-misched", "false"}}) {
      llvm::cl::getRegisteredOptions().lookup(option)->addOccurrence(0, option, value);
    }
  }
};

const llvm::Target& llvm_target(const std::string& triple) {
  process_wide<CodeGenerator>();
  std::string error;
  const llvm::Target* const target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) fail<InternalError>("LLVM: {}", error);
  return *target;
}

struct Processor {
  Processor() {
    expect_room(kLinkerBytes);
    // LLVM would abort. A second Processor is made only if the first one has thrown.
    llvm::remove_bad_alloc_error_handler();
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
    std::set<std::string> flags;
    if (const auto chosen = environment_variable("TILEFOLD_CPU")) {
      name = *chosen;
      target = {instruction_set_of_chosen(host)};
    } else {
      target = {kInstructionSets[host_level()]};
      for (const auto& feature : host) flags.insert((feature.second ? '+' : '-') + feature.first().str());
    }
    if (!target.tuning.empty()) flags.emplace(target.tuning);
    for (const std::string& flag : flags) features += (features.empty() ? "" : ",") + flag;
    target.identity = fmt::format("LLVM {} {} {} {}", LLVM_VERSION_STRING, triple, name, features);
  }

  InstructionSet instruction_set_of_chosen(const llvm::StringMap<bool>& host) const {
    const auto describe = [&](std::string_view cpu) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(llvm_target(triple).createMCSubtargetInfo(triple, cpu, ""));
    };
    std::set<std::string_view> own = {""};
    // LLVM would print a warning for an unknown name, and go on.
    if (describe(kInstructionSets[0].name)->isCPUStringValid(name)) {
      for (const auto& feature : describe(name)->getEnabledProcessorFeatures()) own.insert(feature.Key);
    }
    for (const std::string_view feature : own) {
      if (host.contains(feature) && !host.lookup(feature))
        fail<ValueError>("TILEFOLD_CPU is '{}', and this processor lacks its feature {}", name, feature);
    }
    const auto fits = [&](const InstructionSet& set) {
      return std::ranges::all_of(set.features, [&](std::string_view feature) { return own.contains(feature); });
    };
    for (size_t level = kInstructionSets.size(); level-- > 0;) {
      if (fits(kInstructionSets[level])) return kInstructionSets[level];
    }
    fail<ValueError>("TILEFOLD_CPU is '{}'; expected LLVM's name for a processor of this architecture, such as {}",
                     name, kInstructionSets[host_level()].name);
  }

  std::string triple = llvm::sys::getProcessTriple();
  std::string name = llvm::sys::getHostCPUName().str();
  std::string features;
  Target target;
};

const Processor& host_processor() {
  const auto guard = lock(Shared::Jit);
  return process_wide<Processor>();
}

std::unique_ptr<llvm::Module> parsed(const std::string& ir, llvm::LLVMContext& context) {
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(ir, diagnostic, context);
  if (!module)
    fail<InternalError>("LLVM: line {}: {}, in\n{}", diagnostic.getLineNo(), diagnostic.getMessage().str(), ir);
  std::string faults;
  if (llvm::raw_string_ostream report(faults); llvm::verifyModule(*module, &report))
    fail<InternalError>("LLVM: {}in\n{}", faults, ir);
  return module;
}

/// Kernels of neighbouring forms have many functions in common, and `whole` takes only the first of each. Their text
/// decides, since they refer to nothing but intrinsics.
void link_into(llvm::Module& whole, std::span<const KernelModule> kernels) {
  std::map<std::string, std::string> names_by_text;
  for (const KernelModule& kernel : kernels) {
    std::unique_ptr<llvm::Module> module = parsed(kernel.ir, whole.getContext());
    for (llvm::Function& function : llvm::make_early_inc_range(*module)) {
      if (function.isDeclaration()) continue;
      const std::string name = kernel.prefix + function.getName().str();
      std::string text(kernel.set != nullptr ? kernel.set->name : "");
      llvm::raw_string_ostream(text) << function;
      if (const auto [first, is_new] = names_by_text.emplace(std::move(text), name); !is_new) {
        whole.getFunction(name)->replaceAllUsesWith(whole.getFunction(first->second));
        function.eraseFromParent();
        continue;
      }
      function.setName(name);
      if (kernel.set == nullptr) continue;
      function.addFnAttr("target-cpu", kernel.set->name);
      if (!kernel.set->tuning.empty()) function.addFnAttr("target-features", kernel.set->tuning);
    }
    if (llvm::Linker::linkModules(whole, std::move(module))) throw InternalError("LLVM cannot link a kernel");
  }
  for (const auto& [text, name] : names_by_text) whole.getFunction(name)->setLinkage(llvm::Function::PrivateLinkage);
}

std::unique_ptr<llvm::TargetMachine> machine_for(const std::string& name, const std::string& features) {
  const std::string& triple = host_processor().triple;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(llvm_target(triple).createTargetMachine(
      triple, name, features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

struct Compiler {
  /// All that LLVM builds for one module.
  struct Job {
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module;
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream out{bytes};
    llvm::legacy::PassManager passes;
  };

  std::string generate(const std::string& ir, llvm::CodeGenFileType type, std::span<const KernelModule> kernels = {}) {
    int64_t ir_bytes = std::ssize(ir);
    for (const KernelModule& kernel : kernels) ir_bytes += std::ssize(kernel.ir);
    expect_room(kCompilerBytes + kCompilerBytesPerByte * ir_bytes);
    auto job = std::make_unique<Job>();
    try {
      if (!machine) machine = machine_for(host_processor().name, host_processor().features);
      job->module = parsed(ir, job->context);
      link_into(*job->module, kernels);
      run(*job, type);
    } catch (const std::bad_alloc&) {
      std::ignore = job.release();
      std::ignore = machine.release();
      throw;
    }
    return std::string(job->bytes);
  }

  void run(Job& job, llvm::CodeGenFileType type) const {
    auto& [context, module, bytes, out, passes] = job;
    module->setTargetTriple(machine->getTargetTriple().str());
    module->setDataLayout(machine->createDataLayout());
    inline_and_specialise(*module, *machine);
    remove_dead_code(*module);

    if (machine->addPassesToEmitFile(passes, out, nullptr, type))
      fail<InternalError>("LLVM cannot write code for this processor");
    passes.run(*module);
  }

  std::unique_ptr<llvm::TargetMachine> machine;
};

struct Linker {
  // Failures also come back from the lookup that caused them, which is where they are thrown.
  Linker() {
    session.setErrorReporter(llvm::consumeError);
    // What LLVM calls where the processor has no instruction. All are exact, so no library's version changes a bit.
    add("fma", ::fma, ::fmaf);
    add("fmod", ::fmod, ::fmodf);
    add("floor", ::floor, ::floorf);
    add("ceil", ::ceil, ::ceilf);
    add("trunc", ::trunc, ::truncf);
    add("nearbyint", ::nearbyint, ::nearbyintf);
  }

  template <class... Doubles, class... Floats>
  void add(const std::string& name, double (*wide)(Doubles...), float (*narrow)(Floats...)) {
    const auto symbol = [](auto* function) {
      return orc::ExecutorSymbolDef(orc::ExecutorAddr::fromPtr(function), llvm::JITSymbolFlags::Exported);
    };
    check(c_library.define(
        orc::absoluteSymbols({{session.intern(name), symbol(wide)}, {session.intern(name + 'f'), symbol(narrow)}})));
  }

  orc::ExecutionSession session{checked(orc::SelfExecutorProcessControl::Create())};
  orc::ObjectLinkingLayer layer{session};
  orc::JITDylib& c_library = session.createBareJITDylib("c");
  int64_t libraries = 0;
  bool is_abandoned = false;  ///< The code that it has loaded stays valid, and is never unloaded.
};

Linker& usable_linker() {
  auto*& linker = process_wide<Linker*>();
  if (linker == nullptr || linker->is_abandoned) linker = new Linker();
  return *linker;
}

template <class Work>
auto abandoning_on_failure(Linker& linker, const Work& work) {
  if (linker.is_abandoned) throw std::bad_alloc();
  try {
    return work();
  } catch (const std::bad_alloc&) {
    linker.is_abandoned = true;
    throw;
  }
}

}  // namespace

struct LoadedObject::Library {
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  explicit Library(Linker& linker)
      : linker(linker), symbols(linker.session.createBareJITDylib(std::to_string(++linker.libraries))) {
    symbols.addToLinkOrder(linker.c_library);
  }
  ~Library() {
    try {
      abandoning_on_failure(linker, [&] { llvm::consumeError(linker.session.removeJITDylib(symbols)); });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the code merely stays in memory.
    }
  }

  Linker& linker;
  orc::JITDylib& symbols;
};

LoadedObject::LoadedObject(std::string_view object_file) {
  expect_room(kLinkerBytes + kLinkerBytesPerByte * std::ssize(object_file));
  const auto guard = lock(Shared::Jit);
  Linker& linker = usable_linker();
  std::unique_ptr<Library> library;
  abandoning_on_failure(linker, [&] {
    library = std::make_unique<Library>(linker);
    check(linker.layer.add(library->symbols, llvm::MemoryBuffer::getMemBufferCopy(object_file)));
  });
  library_ = std::move(library);
}

LoadedObject::~LoadedObject() {
  const auto guard = lock(Shared::Jit);
  library_.reset();
}

void* LoadedObject::address_of(std::string_view function) const {
  const auto guard = lock(Shared::Jit);
  return abandoning_on_failure(library_->linker, [&] {
    return checked(library_->linker.session.lookup({&library_->symbols}, function)).getAddress().toPtr<void*>();
  });
}

const Target& host_target() { return host_processor().target; }

std::string compile(const std::string& ir) {
  return per_thread<Compiler>().generate(ir, llvm::CodeGenFileType::ObjectFile);
}

std::string compile_together(const std::string& main_ir, std::span<const KernelModule> kernels) {
  return Compiler{machine_for(std::string(kInstructionSets[0].name), "")}.generate(
      main_ir, llvm::CodeGenFileType::ObjectFile, kernels);
}

std::string compile_inlined(const std::string& main_ir, std::span<const KernelModule> kernels) {
  dump("asm", [&] { return per_thread<Compiler>().generate(main_ir, llvm::CodeGenFileType::AssemblyFile, kernels); });
  return per_thread<Compiler>().generate(main_ir, llvm::CodeGenFileType::ObjectFile, kernels);
}

std::string assembly_of(const std::string& ir) {
  return per_thread<Compiler>().generate(ir, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tilefold::cpu
