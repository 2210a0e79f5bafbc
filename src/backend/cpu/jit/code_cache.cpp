#include "backend/cpu/jit/code_cache.h"

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <mutex>

#include "backend/cpu/codegen/module.h"
#include "backend/cpu/jit/jit.h"
#include "backend/cpu/plan/form_name.h"
#include "backend/cpu/runtime/runner.h"
#include "runtime/caller.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "support/environment.h"

namespace tilefold::cpu {
namespace {

constexpr size_t kMaxKernels = 1024;
/// LLVM takes about a fifth of a second to compile this much IR.
constexpr size_t kMaxQuickIrBytes = 128 << 10;

constinit std::atomic<int64_t> long_builds = 0;

StageFunctions functions_in(const LoadedObject& object, const LoopForm& form) {
  FunctionAddresses addresses = {};
  for (size_t i = 0; const std::string_view name : function_names(form)) addresses[i++] = object.address_of(name);
  return functions_at(addresses, form);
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

class Jit final : public CodeSource {
 public:
  const Target& target() const override { return host_target(); }

  StageCode find(const Stage& stage, const LoopForm& form) const override {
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

  std::unique_ptr<Runner> runner_without_code(const Problem& problem, const Tiling& tiling,
                                              const Surroundings& surroundings) const override {
    return sort_runner(problem, tiling, surroundings);
  }
};

}  // namespace

const CodeSource& jit() {
  static constexpr Jit kJit;
  return kJit;
}

void forget_code() {
  const auto guard = lock(Shared::Code);
  process_wide<CodeCache>().code.clear();
  DiskCache::from_environment().clear();
}

}  // namespace tilefold::cpu
