#include "backend/cpu/ahead/project.h"

#include <algorithm>

#include "backend/cpu/ahead/embedded_runtime.h"
#include "backend/cpu/ahead/interface.h"
#include "backend/cpu/ahead/survey.h"
#include "backend/cpu/codegen/module.h"
#include "backend/cpu/jit/jit.h"
#include "runtime/caller.h"
#include "runtime/process_lock.h"
#include "support/archive.h"
#include "support/embedded.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// A bit for each level.
int64_t levels_named(const std::vector<std::string>& names) {
  // The baseline has no fused multiply-add, which makes its code slow, and as large as the others together.
  if (names.empty()) return (1 << kInstructionSets.size()) - 2;
  int64_t levels = 0;
  for (const std::string& name : names) {
    const auto* const found = std::ranges::find(kInstructionSets, name, &InstructionSet::name);
    if (found == kInstructionSets.end()) {
      fail<ValueError>("there is no instruction set '{}'; expected some of {}", name,
                       comma_separated(kInstructionSets, std::mem_fn(&InstructionSet::name)));
    }
    levels |= 1 << (found - kInstructionSets.begin());
  }
  return levels;
}

std::string bytes_constant(std::string_view bytes) {
  std::string text = fmt::format("[{} x i8] c\"", bytes.size());
  for (const unsigned char byte : bytes) text += fmt::format("\\{:02X}", byte);
  return text + '"';
}

/// Writes the module that has the C functions, and the tables that lead to the kernels' own modules.
class ObjectWriter {
 public:
  explicit ObjectWriter(int64_t levels) : levels_(levels) {
    out_.lines("%Kernel = type { [32 x i8], i64, [4 x ptr] }");
    out_.lines("@tilefold_sorts = external constant ptr");
    out_.lines("declare ptr @tilefold_run(ptr, ptr, ptr, ptr)");
    out_.lines("declare ptr @tilefold_find_shapes(ptr, ptr, ptr)");
  }

  void add(const Example& example, const CInterface& interface) {
    const Graph& graph = *example.graph;
    if (!graph.custom_operations().empty()) throw TypeError("a custom operation cannot be emitted for a CPU");
    std::vector<std::string> entries;
    for (size_t level = 0; level < kInstructionSets.size(); ++level) {
      if ((levels_ >> level & 1) == 0) continue;
      const Coverage coverage = levels_ % (1 << level) == 0 ? Coverage::Whole : Coverage::Usual;
      for (const auto& [key, kernel] : survey(graph, example.binding, target_at(level), coverage))
        entries.push_back(add_kernel(key, level, kernel));
    }
    ArchiveWriter archive;
    archive(interface.signature(), graph);
    const std::string bytes = with_zeros_counted(archive.sealed(kEmittedTitle));
    const bool sorts =
        std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.as<SortNode>() != nullptr; });

    const std::string formula = fmt::format("@formula{}", formulas_++);
    out_.line("{}.bytes = private constant {}", formula, bytes_constant(bytes));
    out_.line("{}.kernels = private constant [{} x %Kernel] [{}]", formula, entries.size(),
              comma_separated(entries, std::identity()));
    out_.line(
        "{0} = private constant {{ ptr, i64, ptr, i64, i64, ptr }} {{ ptr {0}.bytes, i64 {1}, ptr {0}.kernels, i64 "
        "{2}, i64 {3}, ptr {4} }}",
        formula, bytes.size(), entries.size(), levels_, sorts ? "@tilefold_sorts" : "null");
    out_.lines(interface.definitions(formula));
  }

  std::string object_file() const {
    const auto no_fork = put_off_forks();
    return compile_together(out_.text(), modules_);
  }

 private:
  /// Gives its entry in the table.
  std::string add_kernel(const std::string& key, int64_t level, const NeededKernel& kernel) {
    poll_caller();
    const std::string prefix = fmt::format("tilefold.{}.", modules_.size());
    modules_.push_back({emit_module(target_at(level), kernel.stage, kernel.form), &kInstructionSets[level], prefix});
    std::vector<std::string> addresses(kMaxStageFunctions, "ptr null");
    for (size_t i = 0; const std::string_view name : function_names(kernel.form)) {
      out_.line("declare void @{}{}()", prefix, name);
      addresses[i++] = fmt::format("ptr @{}{}", prefix, name);
    }
    return fmt::format("%Kernel {{ {}, i64 {}, [4 x ptr] [{}] }}", bytes_constant(key), level,
                       comma_separated(addresses, std::identity()));
  }

  int64_t levels_;
  int64_t formulas_ = 0;
  TextWriter out_;
  std::vector<KernelModule> modules_;
};

}  // namespace

SourceFiles emit_project(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args) {
  refuse_ascend_options(args);
  if (standalone_runtime().empty())
    throw ValueError("this build cannot emit for a CPU, which takes LLVM and an x86-64");
  const std::string name = project_name(args.name, examples[0].graph->name());
  std::map<std::string_view, std::string> values = {{"name", name}, {"DECLARATIONS", ""}};
  ObjectWriter object(levels_named(args.instruction_sets));
  for (const Example& example : examples) {
    const std::vector<Spec>& inputs = example.binding.inputs();
    const bool is_alone = examples.size() == 1 || inputs.empty();
    const CInterface interface(is_alone ? name : fmt::format("{}_{}", name, name_of(inputs[0].dtype)), example, names,
                               args);
    values["DECLARATIONS"] += interface.declarations();
    object.add(example, interface);
  }
  const SourceFiles templates = embedded_under("device/cpu/");
  SourceFiles files = {{"run_" + name + ".h", wrapped(filled(templates.at("run.h.in"), values))},
                       {"run_" + name + ".o", object.object_file()},
                       {"CMakeLists.txt", filled(templates.at("CMakeLists.txt.in"), values)},
                       {"tilefold/libtilefold_runtime.a", std::string(standalone_runtime())},
                       {"tilefold/licences/tilefold.txt", std::string(embedded_files().at("LICENSE"))}};
  for (const auto& [file, text] : embedded_under("licences/")) files.emplace("tilefold/licences/" + file, text);
  return files;
}

}  // namespace tilefold::cpu
