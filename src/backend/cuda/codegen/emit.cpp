#include "backend/cuda/codegen/emit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/codegen/launcher_source.h"
#include "backend/source/c_printer.h"
#include "backend/source/open_shapes.h"
#include "support/embedded.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold::cuda {
namespace {

using Texts = std::vector<std::string>;

/// Near the examples, but odd, so that a plan finds no alignment in them. They differ, so it finds no equality either.
std::vector<int64_t> odd_hints(const std::vector<OpenExtent>& extents) {
  std::vector<int64_t> hints;
  for (const OpenExtent& extent : extents) {
    int64_t hint = std::max<int64_t>(extent.example, 3) | 1;
    while (std::ranges::count(hints, hint) > 0) hint += 2;
    hints.push_back(hint);
  }
  return hints;
}

std::string shape_text(const Extents& shape) {
  return fmt::format("({}{})", comma_separated(shape, extent_text), shape.size() == 1 ? "," : "");
}

/// The two launchers of one instance: for the example's shapes, and for open ones. The second has two plans. One is
/// made for extents like the example's, and runs if it suits the call. The other suits every call.
class InstanceWriter {
 public:
  InstanceWriter(std::string name, const Example& example, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform)
      : name_(std::move(name)),
        graph_(*example.graph),
        platform_(platform),
        binding_(dense_binding(graph_, example.binding)),
        fixed_(graph_, binding_, platform),
        open_(open_shapes(graph_, binding_, odd_hints, [&](const Binding& binding) {
          general_ = LauncherPlan(graph_, binding, platform, /*is_unconditional=*/true);
        })) {
    // The suffixes keep a parameter from being a keyword, or one of our own names.
    Namer namer;
    const size_t inputs = binding_.inputs().size();
    const size_t results = graph_.outputs().size();
    for (size_t i = 0; i < inputs + results; ++i) {
      const std::string own = i < inputs ? namer.take(names.arrays, i, "x", i == 0)
                                         : namer.take(args.result_names, i - inputs, "y", results == 1);
      arrays_.push_back({i < inputs ? "const void*" : "void*", names_.arrays.emplace_back(own + "_data")});
    }
    for (int64_t i = 0; i < std::ssize(open_.extents); ++i) extents_.push_back({"int64_t", symbol_name({i})});
    for (size_t i = 0; const Number& value : binding_.scalars()) {
      const std::string type(c_type(value.dtype));
      const bool is_fixed = names.is_fixed(i, graph_);
      names_.numbers.push_back(is_fixed ? fmt::format("{}({})", type, c_literal(value))
                                        : namer.take(names.numbers, i, "number") + "_value");
      if (!is_fixed) others_.push_back({type, names_.numbers.back()});
      ++i;
    }
    others_.push_back({"cudaStream_t", "stream"});
  }

  std::string declarations() const {
    std::string text = fmt::format("{}{};\n\n", summary_of(fixed_), signature("launch_" + name_, {}));
    if (!extents_.empty()) text += fmt::format("{}{};\n\n", summary_of(general_), open_signature());
    return text;
  }

  SourceFiles bodies() const { return fixed_.bodies(); }

  std::string definitions() const {
    const std::string fixed = fixed_.source(name_, signature("launch_" + name_, {}), names_);
    return extents_.empty() ? fixed : fixed + open_definitions();
  }

 private:
  struct Parameter {
    std::string type;
    std::string name;
  };
  using Parameters = std::vector<Parameter>;

  std::string signature(const std::string& function, const Parameters& extents) const {
    const auto declared = [](const Parameter& x) { return x.type + ' ' + x.name; };
    return fmt::format("const char* {}({})", function, comma_separated(concat(arrays_, extents, others_), declared));
  }
  std::string open_signature() const { return signature(fmt::format("launch_{}_open", name_), extents_); }
  std::string call(const std::string& function, const Parameters& extents) const {
    return fmt::format("{}({})", function,
                       comma_separated(concat(arrays_, extents, others_), std::mem_fn(&Parameter::name)));
  }

  std::string summary_of(const LauncherPlan& plan) const {
    std::string text;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const Buffer& buffer = plan.program().buffers[i];
      text += fmt::format("/// {}: {} {}\n", arrays_[i].name, name_of(buffer.spec.dtype), shape_text(buffer.extents()));
    }
    return text;
  }

  /// Gives nothing if the example's extents are a special case, in which a plan would rely on two being equal.
  std::optional<LauncherPlan> plan_near_example() const try {
    std::vector<int64_t> hints;
    hints.reserve(open_.extents.size());
    for (const OpenExtent& extent : open_.extents) hints.push_back(std::max<int64_t>(extent.example, 2));
    return LauncherPlan(graph_, with_hints(graph_, open_.binding, hints), platform_);
  } catch (const ValueError&) {
    return std::nullopt;
  }

  std::string open_definitions() const {
    const std::string usual = name_ + "_usual";
    const std::string any = name_ + "_any";
    const std::optional<LauncherPlan> near = plan_near_example();
    TextWriter out;
    out.block(
        open_signature(),
        [&] {
          out.lines("using namespace tilefold;");
          write_checks(out);
          Texts are_the_examples;
          for (size_t i = 0; i < extents_.size(); ++i)
            are_the_examples.push_back(fmt::format("{} == {}", extents_[i].name, open_.extents[i].example));
          out.line("if ({}) return {};", fmt::join(are_the_examples, " && "), call("launch_" + name_, {}));
          if (near) {
            out.lines("bool is_usual = true;");
            for (const std::string& condition : near->conditions()) out.line("is_usual = is_usual && {};", condition);
            out.line("if (is_usual) return {};", call("plan_" + usual, extents_));
          }
          out.line("return {};", call("plan_" + any, extents_));
        },
        "}\n\n");
    const auto source = [&](const LauncherPlan& plan, const std::string& prefix) {
      return plan.source(prefix, "static " + signature("plan_" + prefix, extents_), names_);
    };
    return (near ? source(*near, usual) : "") + source(general_, any) + out.text();
  }

  /// Once every array and stage has few enough points, no size that follows from those can overflow.
  void write_checks(TextWriter& out) const {
    std::set<std::string> shapes;
    const auto add = [&](const Extents& shape) {
      if (shape.are_numbers()) return;
      Texts factors;
      for (const Extent& extent : shape) {
        const auto [coefficient, symbols] = extent.monomial();
        if (coefficient != 1) factors.push_back(std::to_string(coefficient));
        for (const Symbol& symbol : symbols) factors.push_back(symbol_name(symbol));
      }
      std::ranges::sort(factors);
      shapes.insert(comma_separated(factors, std::identity()));
    };
    for (const Buffer& buffer : general_.program().buffers) add(buffer.extents());
    for (const Kernel& kernel : general_.program().kernels) {
      for (const auto& stage : kernel.stages) add(stage->extents());
    }
    for (const std::string& shape : shapes)
      out.line("if (const char* error = gpu::fault_of_shape({{{}}})) return error;", shape);
    for (const auto& [holds, message] : conditions_on_extents(graph_, open_.binding))
      out.line("if (!({})) return {};", holds, c_string(message));
  }

  std::string name_;
  const Graph& graph_;
  const Platform& platform_;
  Binding binding_;
  LauncherPlan fixed_;
  LauncherPlan general_ = fixed_;
  OpenShapes open_;
  LauncherNames names_;
  Parameters arrays_;
  Parameters extents_;
  Parameters others_;
};

}  // namespace

SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform) {
  refuse_ascend_options(args);
  const std::string name = project_name(args.name, examples[0].graph->name());
  std::map<std::string_view, std::string> values = {{"name", name}, {"DECLARATIONS", ""}, {"DEFINITIONS", ""}};
  SourceFiles bodies;
  for (const Example& example : examples) {
    const std::vector<Spec>& inputs = example.binding.inputs();
    const bool is_alone = examples.size() == 1 || inputs.empty();
    const InstanceWriter writer(is_alone ? name : fmt::format("{}_{}", name, name_of(inputs[0].dtype)), example, names,
                                args, platform);
    values["DECLARATIONS"] += writer.declarations();
    values["DEFINITIONS"] += writer.definitions();
    bodies.merge(writer.bodies());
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
