#include "backend/cpu/jit/shortcut.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "backend/cpu/codegen/module.h"
#include "backend/cpu/jit/jit.h"
#include "backend/cpu/runtime/tape.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "shape/memory.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// Beyond this, the walk is a small part of the time.
constexpr int64_t kMaxShortcutPoints = 1 << 16;
/// Each call is inlined.
constexpr size_t kMaxShortcutCalls = 32;
/// Its working memory is on the stack.
constexpr int64_t kMaxShortcutBytes = 64 << 10;

/// Whether the walk is short, and has no number that could be taken for an address.
bool suits_a_tape(const Program& program) {
  const auto is_small = [](const auto& stage) {
    const auto is_far = [](const Operand& operand) {
      return std::abs(operand.offset_bytes) >> (Tape::kRegionBits - 2) > 0;
    };
    return Spec(DType::Bool, stage->shape).size() <= kMaxShortcutPoints &&
           std::ranges::none_of(stage->operands, is_far);
  };
  return program.buffers.size() <= 16 * kMaxShortcutCalls &&
         std::ranges::all_of(program.kernels,
                             [&](const Kernel& kernel) { return std::ranges::all_of(kernel.stages, is_small); });
}

/// The scalars are its first piece of memory.
std::optional<Tape> tape_of(const Program& program, const CompiledProgram& compiled, size_t scalar_count) {
  Tape tape;
  std::vector<void*> buffers(program.buffers.size());
  for (size_t i = 0; i < buffers.size() && program.buffers[i].kind != Buffer::Kind::Temporary; ++i)
    buffers[i] = Tape::stand_in(++tape.array_count);
  const Frame frame{buffers.data(), reinterpret_cast<uint64_t*>(
                                        tape.add_memory(static_cast<int64_t>(scalar_count * sizeof(uint64_t))))};
  size_t calls = 0;
  for (const LaunchStep& step : compiled.steps) {
    for (const int64_t made : step.made) buffers[made] = tape.add_memory(dense_bytes(program.buffers[made].spec));
    const auto* const taped = dynamic_cast<const TapedExecutable*>(step.executable.get());
    if (taped == nullptr || !taped->record(frame, tape) || tape.parts.size() > kMaxShortcutCalls) return std::nullopt;
  }
  for (const Tape::Part& part : tape.parts) calls += part.calls.size();
  const bool is_small = calls <= kMaxShortcutCalls &&
                        std::reduce(tape.memory_bytes.begin(), tape.memory_bytes.end()) <= kMaxShortcutBytes;
  return is_small ? std::optional(std::move(tape)) : std::nullopt;
}

/// Writes `shortcut`, which makes the tape's calls.
class ShortcutWriter {
 public:
  ShortcutWriter(const Tape& tape, std::span<const uint64_t> scalars) {
    out_.block("define i64 @shortcut(ptr %arrays) nounwind", [&] {
      for (int64_t i = 0; i < tape.array_count; ++i)
        regions_.push_back(define("load i64, ptr " + define(fmt::format("getelementptr i64, ptr %arrays, i64 {}", i))));
      std::vector<std::string> constants(scalars.size());
      std::ranges::transform(scalars, constants.begin(), [](uint64_t bits) { return std::to_string(bits); });
      regions_.push_back(address_of(constants));
      // A function may touch a vector past what it is asked for.
      for (const int64_t bytes : std::span(tape.memory_bytes).subspan(1))
        regions_.push_back(as_word(define(fmt::format("alloca [{} x i8], align 64", bytes + kCacheLineBytes))));
      std::vector<ReadyCall> calls;
      for (const Tape::Part& part : tape.parts) add(part, calls);
      // `add` has allocated every struct of arguments by now: LLVM keeps in registers only those before the first
      // branch.
      for (const ReadyCall& call : calls) write(call);
      out_.lines("ret i64 0\nunfinished:\nret i64 1");
    });
    for (const auto& [name, parameters] : declared_) out_.line("declare i64 @{}({})", name, parameters);
  }

  const std::string& text() const { return out_.text(); }
  const std::vector<KernelModule>& modules() const { return modules_; }

 private:
  struct ReadyCall {
    std::string instruction;
    std::optional<int64_t> limit;
  };

  std::string define(const std::string& instruction) {
    const std::string name = fmt::format("%v{}", values_++);
    out_.line("{} = {}", name, instruction);
    return name;
  }

  std::string as_word(const std::string& pointer) { return define(fmt::format("ptrtoint ptr {} to i64", pointer)); }

  std::string address_of(const std::vector<std::string>& words) {
    const std::string list = define(fmt::format("alloca [{} x i64]", words.size()));
    for (size_t i = 0; i < words.size(); ++i)
      out_.line("store i64 {}, ptr {}", words[i], define(fmt::format("getelementptr i64, ptr {}, i64 {}", list, i)));
    return as_word(list);
  }

  std::string value_of(int64_t word) {
    const int64_t region = Tape::region_of(word);
    if (region == 0) return std::to_string(word);
    return define(fmt::format("add i64 {}, {}", regions_[region - 1], word - (region << Tape::kRegionBits)));
  }

  std::string value_of(const Tape::Argument& argument, const Stage& stage) {
    if (const auto* word = std::get_if<int64_t>(&argument)) return value_of(*word);
    std::vector<std::string> words;
    for (const int64_t field : std::get<std::vector<int64_t>>(argument)) words.push_back(value_of(field));
    // A step may lack the fields that are 0.
    words.resize(std::max(words.size(), Cursor::Addresses + stage.operands.size()), "0");
    return address_of(words);
  }

  void add(const Tape::Part& part, std::vector<ReadyCall>& calls) {
    const std::string prefix = fmt::format("part{}.", modules_.size());
    modules_.push_back({emit_module(host_target(), *part.stage, part.form), nullptr, prefix});
    const std::vector<std::string_view> names = function_names(part.form);
    for (const std::string_view name : names) declared_.emplace(prefix + std::string(name), "");
    for (const auto& [function, arguments, limit] : part.calls) {
      const std::string name =
          prefix + std::string(names[std::ranges::find(part.functions, function) - part.functions.begin()]);
      declared_[name] = comma_separated(arguments, [](const auto&) { return "i64"; });
      const std::string list =
          comma_separated(arguments, [&](const auto& each) { return "i64 " + value_of(each, *part.stage); });
      calls.push_back({fmt::format("call i64 @{}({})", name, list), limit});
    }
  }

  /// The run ends at the first failure, since a later call may rely on a check.
  void write(const ReadyCall& call) {
    const std::string result = define(call.instruction);
    const std::string is_fine =
        define(fmt::format("icmp {} i64 {}, {}", call.limit ? "slt" : "eq", result, call.limit.value_or(0)));
    out_.line("br i1 {}, label %after{}, label %unfinished", is_fine, values_);
    out_.line("after{}:", values_);
  }

  TextWriter out_;
  int64_t values_ = 0;
  std::vector<std::string> regions_;  ///< The address of each, from 1 on.
  std::map<std::string, std::string> declared_;
  std::vector<KernelModule> modules_;
};

}  // namespace

Shortcut compile_shortcut(const Program& program, const CompiledProgram& compiled, std::span<const uint64_t> scalars) {
  const std::optional<Tape> tape = suits_a_tape(program) ? tape_of(program, compiled, scalars.size()) : std::nullopt;
  if (!tape) return {};
  const ShortcutWriter writer(*tape, scalars);
  std::string key = fmt::format("tilefold {}\n{}\n{}", TILEFOLD_VERSION, host_target().identity, writer.text());
  for (const KernelModule& module : writer.modules()) key += module.ir;
  const auto no_fork = put_off_forks();
  const auto object = std::make_shared<const LoadedObject>(
      code_from_disk_or(key, [&] { return compile_inlined(writer.text(), writer.modules()); }));
  return {reinterpret_cast<decltype(Shortcut::run)>(object->address_of("shortcut")), object};
}

}  // namespace tilefold::cpu
