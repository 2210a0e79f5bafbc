#include "backend/ascend/codegen/tiling_source.h"

#include <algorithm>
#include <set>

#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// Rewrites Program::scalars to take the geometry's factors as parameters in place of the extents, and drops
/// multiplications by 1.
Function in_factors(const Function& scalars, const Geometry& geometry) {
  Builder builder;
  Values arguments =
      builder.params(slice(scalars.params, 0, std::ssize(scalars.params) - std::ssize(geometry.extents)));
  const Values factors = builder.params(std::vector(geometry.factors.size(), DType::Int64));
  const Number one{DType::Int64, 1};
  const auto times = [&](Value a, Value b) {
    if (a.constant() == one) return b;
    return b.constant() == one ? a : a * b;
  };
  for (const Extent& extent : geometry.extents) {
    const auto [coefficient, symbols] = extent.monomial();
    arguments.push_back(builder.constant(Number::from_signed(DType::Int64, coefficient)));
    for (const Symbol& symbol : symbols) arguments.back() = times(arguments.back(), factors[symbol.index]);
  }
  Values values;
  for (const Instruction& instruction : scalars.instructions) {
    Values x;
    for (const int operand : instruction.operands()) x.push_back(values[operand]);
    if (x.empty()) {
      values.push_back(instruction.op == Op::Param ? arguments[instruction.immediate]
                                                   : builder.constant({instruction.dtype, instruction.immediate}));
    } else {
      values.push_back(instruction.op == Op::Mul ? times(x[0], x[1])
                                                 : builder.apply(instruction.op, x, instruction.dtype));
    }
  }
  Values results;
  for (const int result : scalars.results) results.push_back(values[result]);
  return builder.finish(results);
}

void write_planes(TextWriter& out, std::string_view name, const PlaneBytes& bytes) {
  if (bytes.total(1) == 0) return;
  out.line("needs.{} = {{/*copied=*/{}, /*computed=*/{}, /*narrowest=*/{}}};", name, bytes.copied, bytes.computed,
           bytes.narrowest);
}

void write_needs(TextWriter& out, const BindingNeeds& needs) {
  out.lines("tilefold::BindingNeeds needs;");
  out.line("needs.is_bound = {};", needs.is_bound);
  out.line("needs.batch_rank = {};", needs.batch_rank);
  write_planes(out, "planes", needs.planes);
  for (int i = 0; i < kMaxLayouts && needs.layouts[i] != 0; ++i)
    out.line("needs.layouts[{}] = {:#b};", i, needs.layouts[i]);
}

/// Leaves out the fields that have their defaults.
void write_needs(TextWriter& out, const VectorStage& stage) {
  const StageNeeds needs = stage.needs();
  const auto field = [&](std::string_view name, auto member) {
    if (needs.*member != StageNeeds().*member) out.line("needs.{} = {};", name, needs.*member);
  };
  out.lines("StageNeeds needs;");
  out.line("needs.kind = StageNeeds::Kind::{};", stage.loop_name());
  write_planes(out, "elements", needs.elements);
  write_planes(out, "shared", needs.shared);
  write_planes(out, "outputs", needs.outputs);
  field("is_sequential", &StageNeeds::is_sequential);
  field("element_operands", &StageNeeds::element_operands);
  field("state_bytes", &StageNeeds::state_bytes);
  field("item_bytes", &StageNeeds::item_bytes);
  field("streams", &StageNeeds::streams);
  field("operations", &StageNeeds::operations);
  field("can_transpose", &StageNeeds::can_transpose);
}

/// Writes the host functions of one instance.
class TilingWriter {
 public:
  TilingWriter(const Operator& op, const Instance& instance)
      : op_(op),
        instance_(instance),
        geometry_(instance.geometry),
        inputs_(std::ssize(op.inputs)),
        arrays_(inputs_ + std::ssize(op.outputs)) {}

  std::string write() const {
    const std::string suffix = camel_case(name_of(instance_.dtype()));
    TextWriter out;
    out.block(fmt::format("inline void InferShapes{}(kit::Call& call, Arguments& args)", suffix),
              [&] { write_shapes(out); });
    out.lines("\n");
    out.block(
        fmt::format("inline void Tile{}([[maybe_unused]] kit::Call& call, const Arguments& args, Planner& planner)",
                    suffix),
        [&] {
          TextWriter body;
          write_checks(body);
          write_stages(body);
          out.lines(used_declarations(body.text()) + body.text());
        });
    return out.text() + '\n';
  }

 private:
  std::string used_declarations(const std::string& body) const {
    TextWriter out;
    for (const auto& [name, declaration] : geometry_.declarations) {
      if (body.find(name) != std::string::npos) out.lines(declaration);
    }
    return out.text();
  }

  void write_shapes(TextWriter& out) const {
    TextWriter body;
    for (int64_t i = 0; i < arrays_; ++i) {
      const std::string rest =
          fmt::format("{}, {}", kit_dtype(instance_.buffers()[i].spec.dtype), geometry_.versions.back().shapes[i]);
      if (i < inputs_) body.line("call.{}(args.inputs[{}], {});", geometry_.axes ? "ExpectExtents" : "Expect", i, rest);
      if (i >= inputs_) body.line("call.Set(args.outputs[{}], {});", i - inputs_, rest);
    }
    std::set<std::string> written;
    for (const auto& [holds, otherwise] : geometry_.conditions) {
      if (written.insert(holds).second)
        body.line("call.Require({}, args.inputs[0].name, {});", holds, c_string(otherwise));
    }
    out.lines(used_declarations(body.text()) + body.text());
  }

  std::vector<std::string> scalars(const Function& function, TextWriter& out) const {
    std::vector<std::string> arguments;
    arguments.reserve(op_.attributes.size());
    for (const auto& [name, value] : op_.attributes)
      arguments.push_back(name.empty() ? c_literal(value) : fmt::format("args.{}Attr", name));
    return print_c(in_factors(function, geometry_), concat(arguments, geometry_.factors), out);
  }

  void write_checks(TextWriter& out) const {
    const Program& program = instance_.open.program.plain().program;
    std::vector<int64_t> places;
    places.reserve(program.checks.size());
    for (const ScalarCheck& check : program.checks) places.push_back(check.value);
    const std::vector<std::string> holds = scalars(program.scalars.with_results(places), out);
    for (size_t i = 0; i < holds.size(); ++i)
      out.line("call.Require({}, \"attributes\", {});", holds[i],
               c_string((program.checks[i].culprit ? "a number " : "") + program.checks[i].message));
  }

  void write_stages(TextWriter& out) const {
    for (size_t i = 0; const Version& version : instance_.open.program.versions) {
      out.block(fmt::format("if (planner.Begin{}({}))", version.is_mixed() ? "Mixed" : "", kit_version(version.kind)),
                [&] { write_version(out, version, geometry_.versions[i++]); });
    }
    out.lines("planner.Finish(args.outputs);");
  }

  void write_version(TextWriter& out, const Version& version, const Geometry::Version& geometry) const {
    // A temporary that is no operand never leaves local memory.
    std::set<int64_t> temporaries;
    for (const VectorStage& stage : version.stages) {
      for (const VectorOperand& operand : stage.operands) {
        if (operand.buffer >= arrays_) temporaries.insert(operand.buffer);
      }
    }
    for (const int64_t buffer : temporaries) {
      out.line("const int64_t temporary{} = planner.Reserve({}, {});", buffer - arrays_,
               kit_dtype(version.program.buffers[buffer].spec.dtype), geometry.shapes[buffer]);
    }
    for (size_t i = 0; i < version.stages.size(); ++i) {
      TextWriter body;
      write_stage(body, version.stages[i], geometry.spaces[i], version.kind == Version::Kind::Triangular);
      out.lines(filled("{\n  // @NAME@\n  @BODY@\n}", {{"NAME", version.stages[i].name}, {"BODY", body.text()}}));
    }
    out.lines("planner.End();");
  }

  void write_stage(TextWriter& out, const VectorStage& stage, const Geometry::Space& space, bool is_triangular) const {
    out.line("StageSpace stage({}, {});", space.shape, space.reduced);
    for (size_t i = 0; i < stage.operands.size(); ++i) {
      const int64_t buffer = stage.operands[i].buffer;
      std::string offset = space.offsets[i];
      if (buffer >= arrays_)
        offset = fmt::format("temporary{}{}", buffer - arrays_, offset == "0" ? "" : " + " + space.offsets[i]);
      if (buffer >= 0 && buffer < inputs_ && op_.inputs[buffer].fill)
        offset = fmt::format("args.inputs[{}].isAbsent ? kit::ABSENT : {}", buffer, offset);
      out.line("stage.Add{}({}{});", buffer == Operand::kIndex ? "Index" : "", space.strides[i],
               offset == "0" ? "" : ", " + offset);
    }
    const std::vector<DType> words = stage.scalars.result_dtypes();
    const std::vector<std::string> values = scalars(stage.scalars, out);
    for (size_t i = 0; i < values.size(); ++i)
      out.line("stage.scalars[{}].{}32 = {};", i, name_of(words[i])[0], values[i]);
    const std::string fed = stage.fed_operand ? fmt::format(", /*fed operand=*/{}", *stage.fed_operand) : "";
    stage.visit(
        [&](const OneOf<MapLoop, FoldLoop, ScanLoop, ResidentLoop> auto&) {
          write_needs(out, stage);
          out.line("planner.Add{}(stage, needs{});", is_triangular ? "Triangular" : "", fed);
        },
        [&](const CustomLoop& custom) {
          write_needs(out, stage.binding_needs(custom));
          out.line("planner.Bind(stage, needs{});", fed);
        },
        [&](const ProductLoop&) {
          const auto [factor_bytes, result_bytes] = stage.product_needs();
          out.line("planner.Multiply(stage, {{/*factor_bytes=*/{}, /*result_bytes=*/{}}});", factor_bytes,
                   result_bytes);
        });
  }

  const Operator& op_;
  const Instance& instance_;
  const Geometry& geometry_;
  int64_t inputs_;
  int64_t arrays_;
};

std::string tensors_text(const std::vector<std::string>& names) {
  return comma_separated(names, [](const std::string& name) { return fmt::format("{{\"{}\"}}", name); });
}

}  // namespace

std::string kit_version(Version::Kind kind) {
  constexpr std::array kNames = {"STREAMING", "RESIDENT", "CUBE", "CUBE_RESIDENT", "TRIANGULAR"};
  return fmt::format("kit::{}", kNames.at(static_cast<size_t>(kind)));
}

std::string kit_dtype(DType dtype) { return "kit::DType::" + upper_case(name_of(dtype)); }

std::string tiling_source(const Operator& op, const std::string& kernel_folder) {
  TextWriter members;
  members.line("kit::Tensor inputs[{}] = {{{}}};", op.inputs.size(),
               tensors_text(slice(op.array_names(), 0, std::ssize(op.inputs))));
  members.line("kit::Tensor outputs[{}] = {{{}}};", op.outputs.size(), tensors_text(op.outputs));
  size_t output = op.outputs.size() - op.first().graph.output_checks().size();
  for (const std::string& message : op.first().graph.output_checks())
    members.line("// Where {} is false, the results mean nothing: {}.", op.outputs[output++], c_string(message));
  for (const auto& [name, value] : op.attributes) {
    if (!name.empty()) members.line("{} {}Attr = {};", c_type(value.dtype), name, c_literal(value));
  }

  std::string instances;
  TextWriter shapes;
  TextWriter tiles;
  for (const Instance& instance : op.instances) {
    instances += TilingWriter(op, instance).write();
    const std::string condition = "args.inputs[0].dtype == " + kit_dtype(instance.dtype());
    shapes.line("if ({}) return InferShapes{}(call, args);", condition, camel_case(name_of(instance.dtype())));
    tiles.line("if ({}) Tile{}(call, args, planner);", condition, camel_case(name_of(instance.dtype())));
  }
  return from_template(
      op, "tiling.h",
      {{"KERNEL_FOLDER", kernel_folder},
       {"PLANNER_FILE", op.is_mixed() ? "mixed_planner" : "planner"},
       {"PLANNER", op.is_mixed() ? "MixedPlanner" : "Planner"},
       {"ARGUMENTS", members.text()},
       {"INSTANCES", instances},
       {"SHAPES", shapes.text()},
       {"TILES", tiles.text()},
       {"DTYPES", comma_separated(op.instances, [](const Instance& x) { return name_of(x.dtype()); })}});
}

}  // namespace tilefold::ascend
