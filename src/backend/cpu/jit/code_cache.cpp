#include "backend/cpu/jit/code_cache.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <mutex>

#include "backend/cpu/codegen/module.h"
#include "backend/cpu/jit/jit.h"
#include "backend/cpu/plan/form_name.h"
#include "runtime/caller.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/archive.h"
#include "support/bounded_cache.h"
#include "support/environment.h"

namespace tilefold::cpu {
namespace {

constexpr size_t kMaxKernels = 1024;
/// LLVM takes about a fifth of a second to compile this much IR.
constexpr size_t kMaxQuickIrBytes = 128 << 10;

constinit std::atomic<int64_t> long_builds = 0;

/// Converts to a function pointer of whichever type it initialises.
struct AnyFunction {
  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }

  void* address;
};

StageFunctions functions_in(const LoadedObject& object, const LoopForm& form) {
  const auto at = [&](std::string_view name) { return AnyFunction{object.address_of(name)}; };
  return std::visit(Overloaded{[&](const MapForm&) -> StageFunctions { return MapFunctions{at("map")}; },
                               [&](const FoldForm&) -> StageFunctions {
                                 return FoldFunctions{at("leaves"), at("merge"), at("fold_lanes"), at("finish")};
                               },
                               [&](const ScatterForm&) -> StageFunctions {
                                 return ScatterFunctions{at("clear_table"), at("scatter"), at("merge_tables"),
                                                         at("finish_table")};
                               },
                               [&](const ScanForm& own) -> StageFunctions {
                                 ScanFunctions functions{at("start_scan"), at("scan"), {}};
                                 if (own.is_split)
                                   functions.split = ScanFunctions::Split{at("find_prefixes"), at("advance_carries")};
                                 return functions;
                               },
                               [&](const WindowForm&) -> StageFunctions { return WindowFunctions{at("slide")}; }},
                    form);
}

struct Code {
  Code(std::string_view object_file, const LoopForm& form)
      : object(object_file), functions(functions_in(object, form)) {}

  LoadedObject object;
  StageFunctions functions;
};

struct CodeCache {
  BoundedCache<Code> code{kMaxKernels};
};

/// Leaves out all that the code does not depend on: the stage's name, shape, buffers and strides, the messages of its
/// checks, the length of a window and the number of groups.
std::string key_of(const Stage& stage, const LoopForm& form) {
  struct OperandType {
    DType dtype;
    bool byte_swapped;
    bool is_index;
  };
  std::vector<OperandType> operands;
  operands.reserve(stage.operands.size());
  for (const Operand& operand : stage.operands)
    operands.push_back({operand.dtype, operand.byte_swapped, operand.is_index()});
  std::vector<int64_t> checks(stage.outputs.checks.size());
  std::ranges::transform(stage.outputs.checks, checks.begin(), &Check::value);

  const auto key_with = [&](const auto&... of_kind) {
    return fingerprint_of(form, operands, stage.elements.sources, stage.elements.body, stage.outputs.sources,
                          stage.outputs.body, stage.outputs.stores, checks, of_kind...);
  };
  return stage.visit([&](const OneOf<MapStage, FoldStage, ScanStage> auto& own) { return key_with(own); },
                     [&](const ScatterStage& own) { return key_with(own.folds, own.label); },
                     [&](const WindowStage& own) { return key_with(own.scan); },
                     [](const OneOf<SortStage, CustomStage> auto&) -> std::string {
                       throw InternalError("the stage has no code of its own");
                     });
}

std::shared_ptr<const Code> in_memory(std::string_view key) {
  const auto guard = lock(Shared::Code);
  return process_wide<CodeCache>().code.find(key);
}

/// Threads that want the same kernel compile it once. Different kernels are compiled side by side.
std::shared_ptr<const Code> build(const std::string& key, const std::string& ir, const Stage& stage,
                                  const LoopForm& form) {
  static constinit std::array<std::mutex, 256> turns;
  const auto no_fork = put_off_forks();
  const std::lock_guard turn(turns[hash(key) % turns.size()]);
  if (auto code = in_memory(key)) return code;
  dump("llvm", [&] { return fmt::format("; {}: {}\n{}", stage.name, loop_form_name(form), ir); });
  dump("asm", [&] { return assembly_of(ir); });
  const std::string object_file = code_from_disk_or(
      fmt::format("tilefold {}\n{}\n{}", TILEFOLD_VERSION, host_target().identity, ir), [&] { return compile(ir); });
  auto code = std::make_shared<const Code>(object_file, form);
  const auto guard = lock(Shared::Code);
  return process_wide<CodeCache>().code.insert(key, std::move(code));
}

/// LLVM cannot be interrupted, so a long module, or any that must wait for one, is built on another thread.
std::shared_ptr<const Code> build_interruptibly(const std::string& key, const Stage& stage, const LoopForm& form) {
  const std::string ir = emit_module(host_target(), stage, form);
  if (ir.size() <= kMaxQuickIrBytes && long_builds == 0) return build(key, ir, stage, form);
  const auto code = std::make_shared<std::shared_ptr<const Code>>();
  ++long_builds;
  const std::shared_ptr<void> counted(nullptr, [](void*) { --long_builds; });
  run_abandonable([code, counted, key, ir, stage, form] { *code = build(key, ir, stage, form); });
  return *code;
}

}  // namespace

std::shared_ptr<const StageFunctions> find_or_compile(const Stage& stage, const LoopForm& form) {
  const std::string key = key_of(stage, form);
  std::shared_ptr<const Code> code = in_memory(key);
  if (!code) {
    run_slow_work([&] {
      poll_caller();
      code = build_interruptibly(key, stage, form);
    });
  }
  return {code, &code->functions};
}

void forget_code() {
  const auto guard = lock(Shared::Code);
  process_wide<CodeCache>().code.clear();
  DiskCache::from_environment().clear();
}

}  // namespace tilefold::cpu
