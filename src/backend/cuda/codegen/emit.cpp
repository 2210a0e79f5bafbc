#include "backend/cuda/codegen/emit.h"

#include <algorithm>

#include "backend/cuda/codegen/body_source.h"
#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/limits.h"
#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/embedded.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold::cuda {
namespace {

using Texts = std::vector<std::string>;

/// Fuses the example for dense, row-major inputs and outputs.
Program dense_program(const Example& example, const Binding& binding, const Platform& platform) {
  std::vector<Spec> outputs;
  for (const Term& output : example.graph->outputs()) outputs.emplace_back(output.dtype, binding[output].shape);
  std::vector<const Spec*> outs(outputs.size());
  std::ranges::transform(outputs, outs.begin(), [](const Spec& spec) { return &spec; });
  return fuse_graph(*example.graph, binding, outs, fusion_limits_for(platform));
}

/// The kernels of one instance, and the host function that launches them.
class LauncherWriter {
 public:
  LauncherWriter(std::string name, const Example& example, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform)
      : name_(std::move(name)),
        binding_(dense_binding(*example.graph, example.binding)),
        program_(dense_program(example, binding_, platform)),
        job_(program_, {*example.graph, binding_, fusion_limits_for(platform)}, platform, {}, advisor_) {
    expect_cuda_bodies(program_);
    // The suffixes keep a parameter from being a keyword, or one of our own names.
    Namer namer;
    const size_t inputs = example.binding.inputs().size();
    const size_t results = example.graph->outputs().size();
    for (size_t i = 0; i < inputs + results; ++i) {
      const Spec& spec = program_.buffers[i].spec;
      const std::string own = i < inputs ? namer.take(names.arrays, i, "x", i == 0)
                                         : namer.take(args.result_names, i - inputs, "y", results == 1);
      arrays_.push_back(own + "_data");
      parameters_.push_back(fmt::format("{}void* {}", i < inputs ? "const " : "", arrays_.back()));
      summary_ += fmt::format("/// {}: {} {}\n", arrays_.back(), name_of(spec.dtype), tuple_text(spec.shape));
    }
    for (const Number& value : example.binding.scalars()) {
      const size_t i = numbers_.size();
      const bool is_fixed = names.is_fixed(i, *example.graph);
      numbers_.push_back(is_fixed ? fmt::format("{}({})", c_type(value.dtype), c_literal(value))
                                  : namer.take(names.numbers, i, "number") + "_value");
      if (!is_fixed) parameters_.push_back(fmt::format("{} {}", c_type(value.dtype), numbers_.back()));
    }
    parameters_.emplace_back("cudaStream_t stream");
  }

  std::string declaration() const { return fmt::format("{}{};\n\n", summary_, signature()); }

  void add_bodies(SourceFiles& files) const {
    for (const Job::Part& part : job_.parts) files.merge(bodies_of(part).files());
  }

  std::string definition() const {
    TextWriter out;
    for (size_t i = 0; i < job_.parts.size(); ++i) {
      const Job::Part& part = job_.parts[i];
      if (!part.launches.empty()) out.line("{}\n", kernels_text(prefix_of(i), part, accesses_of(part)) + '\n');
    }
    out.block(
        signature(),
        [&] {
          out.lines("using namespace tilefold;");
          write_scalars(out);
          out.line("gpu::Launches launches(stream, {{{}}}, /*workspace_bytes=*/{}, /*checks=*/{});",
                   comma_separated(arrays_, std::identity()), job_.workspace_bytes, job_.checked.size());
          for (size_t i = 0; i < job_.parts.size(); ++i) {
            for (const Launch& launch : job_.parts[i].launches) write_launch(i, launch, out);
          }
          for (size_t stage = 0; stage < job_.checked.size(); ++stage) {
            if (job_.checked[stage]->is<ScatterStage>())
              out.line(R"(launches.check({}, gpu::kBadLabel, "a label is not below num_groups");)", stage);
            for (int bit = 0; const Check& check : job_.checked[stage]->outputs.checks)
              out.line("launches.check({}, {}, {});", stage, bit++, c_string(check.message));
          }
          out.lines("return launches.error();");
        },
        "}\n\n");
    return out.text();
  }

 private:
  std::string prefix_of(size_t part) const { return fmt::format("{}_kernel{}", name_, part); }
  std::string signature() const {
    return fmt::format("const char* launch_{}({})", name_, comma_separated(parameters_, std::identity()));
  }

  void write_scalars(TextWriter& out) const {
    const Texts values = print_c(program_.scalars, numbers_, out);
    for (const ScalarCheck& check : program_.checks) {
      if (values[check.value] != "true")
        out.line("if (!{}) return {};", values[check.value],
                 c_string(check.culprit ? "a number " + check.message : check.message));
    }
    Texts words;
    for (const DType dtype : program_.scalars.result_dtypes()) {
      const std::string& value = values[words.size()];
      words.push_back(is_half(dtype) ? fmt::format("op::{}Float16Bits({})", dtype == DType::BFloat16 ? "B" : "", value)
                                     : fmt::format("gpu::word<{}>({})", c_type(dtype), value));
    }
    if (!words.empty())
      out.line("[[maybe_unused]] const int64_t scalars[] = {{{}}};", comma_separated(words, std::identity()));
  }

  std::string word_text(const Word& word) const {
    const std::string offset = word.value == 0 ? "" : fmt::format(" + {}", word.value);
    switch (word.plus) {
      case Word::Plus::Nothing: return std::to_string(word.value);
      case Word::Plus::Buffer: return fmt::format("gpu::word({}){}", arrays_[word.index], offset);
      case Word::Plus::Workspace: return "launches.workspace()" + offset;
      case Word::Plus::Scalar: return fmt::format("scalars[{}]", word.index);
    }
    unreachable();
  }

  void write_launch(size_t part, const Launch& launch, TextWriter& out) const {
    if (launch.cleared_bytes > 0) out.line("launches.clear({}, {});", launch.cleared_offset, launch.cleared_bytes);
    out.block(
        fmt::format("launches.add(gpu::{}::{}, /*blocks=*/{}, /*threads=*/{}, /*shared_bytes=*/{},", prefix_of(part),
                    function_name(prefix_of(part), job_.parts[part], launch), launch.size.blocks, launch.size.threads,
                    launch.size.shared_bytes),
        [&] {
          for (const auto& [label, words] : launch.fields)
            out.line("{},  // {}", comma_separated(words, [&](const Word& word) { return word_text(word); }), label);
        },
        "});");
  }

  std::string name_;
  Binding binding_;
  Program program_;
  Advisor advisor_{{}, 0};  ///< What was tuned here says nothing of the card that will run it.
  Job job_;
  Texts arrays_;
  Texts numbers_;
  Texts parameters_;
  std::string summary_;
};

}  // namespace

SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform) {
  if (args.form != EmitArgs::Form::Direct || args.axes != EmitArgs::Axes::Fixed || !args.optional.empty() ||
      args.noop_with_empty_axes)
    throw ValueError("form, axes, noop_with_empty_axes and optional are for Ascend alone");
  const std::string name = project_name(args.name, examples[0].graph->name());
  std::map<std::string_view, std::string> values = {{"name", name}, {"DECLARATIONS", ""}, {"DEFINITIONS", ""}};
  SourceFiles bodies;
  for (const Example& example : examples) {
    const std::vector<Spec>& inputs = example.binding.inputs();
    const bool is_alone = examples.size() == 1 || inputs.empty();
    const LauncherWriter writer(is_alone ? name : fmt::format("{}_{}", name, name_of(inputs[0].dtype)), example, names,
                                args, platform);
    values["DECLARATIONS"] += writer.declaration();
    values["DEFINITIONS"] += writer.definition();
    writer.add_bodies(bodies);
  }
  const SourceFiles templates = embedded_under("device/cuda/templates/");
  SourceFiles files = {{"launch_" + name + ".h", wrapped(filled(templates.at("launch.h.in"), values))},
                       {name + ".cu", wrapped(filled(templates.at("launch.cu.in"), values))},
                       {"CMakeLists.txt", filled(templates.at("CMakeLists.txt.in"), values)},
                       {"tilefold/launches.h", std::string(embedded_files().at("device/cuda/launches.h"))}};
  files.merge(bodies);
  for (const auto& [file, text] : kit_files()) files.emplace("tilefold/" + file, text);
  return files;
}

}  // namespace tilefold::cuda
