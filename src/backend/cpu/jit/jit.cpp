// The only file that touches LLVM.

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
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <cmath>
#include <new>
#include <set>
#include <tuple>

#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Transforms/Scalar/ADCE.h>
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
      for (const llvm::StringRef feature : features_of_x86(name)) {
        if (host.contains(feature) && !host.lookup(feature)) {
          fail<ValueError>("TILEFOLD_CPU is '{}', and this processor lacks its feature {}", name, feature.str());
        }
        flags.insert('+' + feature.str());
      }
    } else {
      for (const auto& feature : host) flags.insert((feature.second ? '+' : '-') + feature.first().str());
    }
    // LLVM would spell one permutation as several shuffles on Zen 4, where it costs no more than each of them.
    if (flags.contains("+avx512bw")) flags.insert("+fast-variable-crosslane-shuffle");
    for (const std::string& flag : flags) features += (features.empty() ? "" : ",") + flag;

    const auto has = [&](const std::string& feature) { return flags.contains('+' + feature); };
    target.identity = fmt::format("LLVM {} {} {} {}", LLVM_VERSION_STRING, triple.str(), name, features);
    target.converts_float16 = has("f16c") || triple.isAArch64();
    if (has("avx512bw") && has("avx512vl")) {
      target.vector_bytes = 64;
      target.min_masked_bytes = 1;
      target.has_gather = true;
    } else if (has("avx2")) {
      target.vector_bytes = 32;
      target.min_masked_bytes = 4;
    }
  }

  llvm::SmallVector<llvm::StringRef> features_of_x86(const std::string& cpu) const {
    if (!triple.isX86() || llvm::X86::parseArchX86(cpu, true) == llvm::X86::CK_None) {
      fail<ValueError>("TILEFOLD_CPU is '{}'; expected LLVM's name for an x86-64 processor, such as x86-64-v3", cpu);
    }
    llvm::SmallVector<llvm::StringRef> listed;
    llvm::X86::getFeaturesForCPU(cpu, listed);
    return listed;
  }

  llvm::Triple triple{llvm::sys::getProcessTriple()};
  std::string name = llvm::sys::getHostCPUName().str();
  std::string features;
  Target target;
};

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

const Processor& host_processor() {
  const auto guard = lock(Shared::Jit);
  return process_wide<Processor>();
}

/// Our loops carry whole cursors. The code generator alone would keep the fields that nothing reads, and spill others.
void remove_dead_code(llvm::Module& module) {
  llvm::FunctionAnalysisManager analyses;
  analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
  analyses.registerPass([] { return llvm::PostDominatorTreeAnalysis(); });
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) llvm::ADCEPass().run(function, analyses);
  }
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

  void make_machine() {
    process_wide<CodeGenerator>();
    const Processor& processor = host_processor();
    std::string error;
    const llvm::Target* target = llvm::TargetRegistry::lookupTarget(processor.triple.str(), error);
    if (target == nullptr) fail<InternalError>("LLVM: {}", error);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(target->createTargetMachine(processor.triple.str(), processor.name, processor.features, options,
                                              llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                              llvm::CodeGenOptLevel::Default));
  }

  std::string generate(const std::string& ir, llvm::CodeGenFileType type) {
    expect_room(kCompilerBytes + kCompilerBytesPerByte * std::ssize(ir));
    auto job = std::make_unique<Job>();
    try {
      if (!machine) make_machine();
      run(*job, ir, type);
    } catch (const std::bad_alloc&) {
      std::ignore = job.release();
      std::ignore = machine.release();
      throw;
    }
    return std::string(job->bytes);
  }

  void run(Job& job, const std::string& ir, llvm::CodeGenFileType type) const {
    auto& [context, module, bytes, out, passes] = job;
    llvm::SMDiagnostic diagnostic;
    module = llvm::parseAssemblyString(ir, diagnostic, context);
    if (!module)
      fail<InternalError>("LLVM: line {}: {}, in\n{}", diagnostic.getLineNo(), diagnostic.getMessage().str(), ir);
    std::string faults;
    if (llvm::raw_string_ostream report(faults); llvm::verifyModule(*module, &report))
      fail<InternalError>("LLVM: {}in\n{}", faults, ir);
    module->setTargetTriple(machine->getTargetTriple().str());
    module->setDataLayout(machine->createDataLayout());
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

std::string assembly_of(const std::string& ir) {
  return per_thread<Compiler>().generate(ir, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace tilefold::cpu
