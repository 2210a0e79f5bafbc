#include "backend/cpu/jit/code_cache.h"

#include <fmt/core.h>

#include <atomic>

#include "backend/cpu/codegen/module.h"
#include "runtime/caller.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "support/environment.h"

namespace tilefold::cpu {
namespace {

constexpr size_t kMaxKernels = 1024;
/// LLVM takes about a fifth of a second for this much.
constexpr size_t kMaxQuickIrBytes = 128 << 10;

constinit std::atomic<int64_t> long_builds = 0;

struct CodeCache {
  BoundedCache<Code> code{kMaxKernels};
};

/// Leaves out the stage's name, shape and buffers, of which the code knows nothing.
std::string key_of(const Stage& stage, const Form& form) {
  std::string text = (stage.is<WindowStage>() ? "window " : "") + form.to_string();
  for (const Operand& operand : stage.operands) {
    text.append(name_of(operand.dtype)).append(operand.byte_swapped ? ">" : "=").append(operand.is_index() ? "i" : "");
  }
  text += stage.sweeps_text();
  return fingerprint(text);
}

std::shared_ptr<const Code> in_memory(std::string_view key) {
  const auto guard = lock(Shared::Code);
  return process_wide<CodeCache>().code.find(key);
}

template <class Pointer>
void resolve(const LoadedObject& object, std::string_view name, Pointer& function) {
  function = reinterpret_cast<Pointer>(object.address_of(name));
}

/// Threads that want the same kernel compile it once, and those that find theirs in memory do not wait.
std::shared_ptr<const Code> build(const std::string& key, const std::string& ir, const Stage& stage, const Form& form) {
  const auto compiling = lock(Shared::Compiler);
  if (auto code = in_memory(key)) return code;
  dump("llvm", [&] { return fmt::format("; {}: {}\n{}", stage.name, form.to_string(), ir); });
  dump("asm", [&] { return assembly_of(ir); });
  const std::string object_file = code_from_disk_or(
      fmt::format("tilefold {}\n{}\n{}", TILEFOLD_VERSION, host_target().identity, ir), [&] { return compile(ir); });
  auto code = std::make_shared<const Code>(object_file, stage, form);
  const auto guard = lock(Shared::Code);
  return process_wide<CodeCache>().code.insert(key, std::move(code));
}

/// LLVM cannot be interrupted, so a long module, or any that must wait for one, is built on another thread.
std::shared_ptr<const Code> build_interruptibly(const std::string& key, const Stage& stage, const Form& form) {
  const std::string ir = emit_module(host_target(), stage, form);
  if (ir.size() <= kMaxQuickIrBytes && long_builds == 0) return build(key, ir, stage, form);
  const auto code = std::make_shared<std::shared_ptr<const Code>>();
  ++long_builds;
  const std::shared_ptr<void> counted(nullptr, [](void*) { --long_builds; });
  run_abandonable([code, counted, key, ir, stage, form] { *code = build(key, ir, stage, form); });
  return *code;
}

}  // namespace

Code::Code(std::string_view object_file, const Stage& stage, const Form& form) : object_(object_file) {
  if (stage.is_map()) {
    resolve(object_, "map", functions_.map);
  } else if (stage.is<WindowStage>()) {
    resolve(object_, "slide", functions_.slide);
  } else if (stage.is<ScatterStage>()) {
    resolve(object_, "clear_table", functions_.clear_table);
    resolve(object_, "scatter", functions_.scatter);
    resolve(object_, "merge_tables", functions_.merge_tables);
    resolve(object_, "finish_table", functions_.finish_table);
  } else if (stage.has_folds()) {
    resolve(object_, "leaves", functions_.leaves);
    resolve(object_, "merge", functions_.merge);
    resolve(object_, "fold_lanes", functions_.fold_lanes);
    resolve(object_, "finish", functions_.finish);
  } else {
    resolve(object_, "start_scan", functions_.start_scan);
    resolve(object_, "scan", functions_.scan);
    if (!form.is_buffered) return;
    resolve(object_, "find_prefixes", functions_.find_prefixes);
    resolve(object_, "advance_carries", functions_.advance_carries);
  }
}

std::shared_ptr<const Code> code_for(const Stage& stage, const Form& form) {
  const std::string key = key_of(stage, form);
  std::shared_ptr<const Code> code = in_memory(key);
  if (code) return code;
  run_slow_work([&] {
    poll_caller();
    code = build_interruptibly(key, stage, form);
  });
  return code;
}

void forget_code() {
  const auto guard = lock(Shared::Code);
  process_wide<CodeCache>().code.clear();
  DiskCache::from_environment().clear();
}

}  // namespace tilefold::cpu
