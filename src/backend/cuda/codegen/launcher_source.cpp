#include "backend/cuda/codegen/launcher_source.h"

#include <algorithm>

#include "backend/cuda/codegen/body_source.h"
#include "backend/cuda/codegen/conditions.h"
#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/limits.h"
#include "backend/source/c_printer.h"
#include "backend/source/open_shapes.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold::cuda {
namespace {

FusionLimits limits_for(const Binding& binding, const Platform& platform) {
  FusionLimits limits = fusion_limits_for(platform);
  for (int64_t input = 0; input < std::ssize(binding.inputs()); ++input)
    limits.opens_extents = limits.opens_extents || !binding.input_extents(input).are_numbers();
  return limits;
}

Program dense_program(const Graph& graph, const Binding& binding, const Platform& platform) {
  return fuse_into_rows(graph, binding, limits_for(binding, platform));
}

/// Writes the statements of the host function.
class HostWriter {
 public:
  HostWriter(const Program& program, const Job& job, const std::string& prefix, const LauncherNames& names,
             TextWriter& out)
      : program_(program), job_(job), prefix_(prefix), names_(names), out_(out) {}

  void write() const {
    out_.lines("using namespace tilefold;");
    write_scalars();
    for (const auto& [name, size] : job_.definitions) out_.line("const int64_t {} = {};", name, size.text());
    out_.line("gpu::Launches launches(stream, {{{}}}, /*workspace_bytes=*/{}, /*checks=*/{});",
              comma_separated(names_.arrays, std::identity()), job_.workspace_bytes.text(), job_.checked.size());
    for (size_t i = 0; i < job_.parts.size(); ++i) {
      for (const Launch& launch : job_.parts[i].launches) write_launch(i, launch);
    }
    for (size_t stage = 0; stage < job_.checked.size(); ++stage) {
      if (job_.checked[stage]->is<ScatterStage>())
        out_.line(R"(launches.check({}, gpu::kBadLabel, "a label is not below num_groups");)", stage);
      for (int bit = 0; const Check& check : job_.checked[stage]->outputs.checks)
        out_.line("launches.check({}, {}, {});", stage, bit++, c_string(check.message));
    }
    out_.lines("return launches.error();");
  }

  std::string namespace_of(size_t part) const { return fmt::format("{}_kernel{}", prefix_, part); }

 private:
  void write_scalars() const {
    std::vector<std::string> arguments = names_.numbers;
    for (const Extent& extent : program_.extents) arguments.push_back(fmt::format("int64_t({})", extent_text(extent)));
    const std::vector<std::string> values = print_c(program_.scalars, arguments, out_);
    for (const ScalarCheck& check : program_.checks) {
      if (values[check.value] != "true")
        out_.line("if (!{}) return {};", values[check.value],
                  c_string(check.culprit ? "a number " + check.message : check.message));
    }
    std::vector<std::string> words;
    for (const DType dtype : program_.scalars.result_dtypes()) {
      const std::string& value = values[words.size()];
      words.push_back(is_half(dtype) ? fmt::format("op::{}Float16Bits({})", dtype == DType::BFloat16 ? "B" : "", value)
                                     : fmt::format("gpu::word<{}>({})", c_type(dtype), value));
    }
    if (!words.empty())
      out_.line("[[maybe_unused]] const int64_t scalars[] = {{{}}};", comma_separated(words, std::identity()));
  }

  std::string word_text(const Word& word) const {
    const std::string offset = word.value.is(0) ? "" : " + " + word.value.text();
    switch (word.plus) {
      case Word::Plus::Nothing: return word.value.text();
      case Word::Plus::Buffer: return fmt::format("gpu::word({}){}", names_.arrays[word.index], offset);
      case Word::Plus::Workspace: return "launches.workspace()" + offset;
      case Word::Plus::Scalar: return fmt::format("scalars[{}]", word.index);
    }
    unreachable();
  }

  void write_launch(size_t part, const Launch& launch) const {
    if (!launch.cleared_bytes.is(0))
      out_.line("launches.clear({}, {});", launch.cleared_offset.text(), launch.cleared_bytes.text());
    out_.block(
        fmt::format("launches.add(gpu::{}::{}, /*blocks=*/{}, /*threads=*/{}, /*shared_bytes=*/{},", namespace_of(part),
                    function_name(namespace_of(part), job_.parts[part], launch), launch.blocks.text(), launch.threads,
                    launch.shared_bytes),
        [&] {
          for (const auto& [label, words] : launch.fields)
            out_.line("{},  // {}", comma_separated(words, [&](const Word& word) { return word_text(word); }), label);
        },
        "});");
  }

  const Program& program_;
  const Job& job_;
  const std::string& prefix_;
  const LauncherNames& names_;
  TextWriter& out_;
};

}  // namespace

LauncherPlan::LauncherPlan(const Graph& graph, const Binding& binding, const Platform& platform, bool is_unconditional)
    : program_(dense_program(graph, binding, platform)),
      job_(program_, {graph, binding, limits_for(binding, platform)}, platform, {}, advisor_, is_unconditional) {
  expect_cuda_bodies(program_);
  for (const Job::Part& part : job_.parts)
    accesses_.push_back(is_unconditional ? unconditional_accesses(part, accesses_of(part)) : accesses_of(part));
  if (is_unconditional && !conditions().empty())
    fail<InternalError>("a plan for all extents needs {}", comma_separated(conditions(), std::identity()));
}

std::set<std::string> LauncherPlan::conditions() const {
  std::set<std::string> all;
  for (size_t i = 0; i < job_.parts.size(); ++i) all.merge(conditions_of(job_.parts[i], accesses_[i]));
  return all;
}

SourceFiles LauncherPlan::bodies() const {
  SourceFiles files;
  for (const Job::Part& part : job_.parts) files.merge(bodies_of(part).files());
  return files;
}

std::string LauncherPlan::source(const std::string& prefix, const std::string& signature,
                                 const LauncherNames& names) const {
  TextWriter out;
  const HostWriter host(program_, job_, prefix, names, out);
  for (size_t i = 0; i < job_.parts.size(); ++i) {
    const Job::Part& part = job_.parts[i];
    if (!part.launches.empty()) out.line("{}\n", kernels_text(host.namespace_of(i), part, accesses_[i]) + '\n');
  }
  out.block(signature, [&] { host.write(); }, "}\n\n");
  return out.text();
}

}  // namespace tilefold::cuda
