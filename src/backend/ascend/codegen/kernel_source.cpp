#include "backend/ascend/codegen/kernel_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "algebra/monoid.h"
#include "backend/ascend/codegen/process_source.h"
#include "backend/ascend/codegen/vector_draft.h"
#include "backend/ascend/codegen/vector_functions.h"
#include "backend/ascend/plan/places.h"
#include "backend/source/c_printer.h"
#include "backend/source/custom_source.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::array kAreaNames = {"in",         "work",   "states",   "prefixes", "out",    "shared",
                                   "sharedWork", "postIn", "postWork", "root",     "postOut"};

std::string area_text(Area area) { return fmt::format("shell.{}", kAreaNames.at(static_cast<size_t>(area))); }

std::string scalar_text(const Place& place) {
  return fmt::format("shell.data.scalars[{}].{}32", place.plane, name_of(place.dtype)[0]);
}

Arguments plane_arguments(std::string_view planes, const std::vector<DType>& words, int64_t first = 0) {
  Arguments arguments;
  for (const DType word : words)
    arguments.push_back(fmt::format("{}.At<{}>({})", planes, pointee_of({Area::Work, 0, word}), kWordBytes * first++));
  return arguments;
}

/// Declares a named pointer for each plane that a method passes to its vector functions.
class PlanePointers {
 public:
  /// `root` is the expression for the planes of Area::Root.
  PlanePointers(TextWriter& out, std::string root) : out_(out), root_(std::move(root)) {}

  std::string argument_for(const Place& place) {
    if (place.area == Area::Scalars) return scalar_text(place);
    const std::string planes = place.area == Area::Root ? root_ : area_text(place.area);
    const std::string address = fmt::format("{}.At<{}>({})", planes, pointee_of(place), place.plane);
    const auto [entry, is_new] = names_.emplace(std::pair(address, place.name), place.name + "Ub");
    if (!is_new) return entry->second;
    if (const int count = ++counts_[place.name]; count > 1) entry->second += std::to_string(count);
    out_.line("__ubuf__ {}* {} = {};", pointee_of(place), entry->second, address);
    return entry->second;
  }

 private:
  TextWriter& out_;
  std::string root_;
  std::map<std::pair<std::string, std::string>, std::string> names_;
  std::map<std::string, int> counts_;
};

void call_vf(TextWriter& out, const std::string& name, const Arguments& arguments) {
  out.line("asc_vf_call<{}>({});", name, comma_separated(arguments, std::identity()));
}

/// Writes a static member function. Parameters that its body does not use get no names.
void method(TextWriter& out, std::string_view name, bool takes_arrays, const std::function<void(TextWriter&)>& write) {
  TextWriter body;
  write(body);
  if (body.text().empty())
    return out.line("static __aicore__ inline void {}(Shell&{}) {{}}", name, takes_arrays ? ", const Tensors&" : "");
  const bool uses_arrays = body.text().find("gm.") != std::string::npos;
  out.block(fmt::format("static __aicore__ inline void {}(Shell& shell{}{})", name,
                        takes_arrays ? ", const Tensors&" : "", uses_arrays ? " gm" : ""),
            [&] { out.lines(body.text()); });
}

std::string view_text(const Place& place, AxisSet axes) {
  const DType dtype = place.dtype == DType::Bool ? DType::UInt8 : place.dtype;
  return fmt::format("shell.tile.View<{:#b}>({}.At<{}>({}))", axes.to_ulong(), area_text(place.area),
                     device_type(dtype), place.plane);
}

std::string body_call_text(const CustomUse& use, const Places& places) {
  Arguments arguments;
  for (auto place = places.begin(); const CustomUse::Argument& argument : use.arguments) {
    const Place& first = *place++;
    if (first.area != Area::Scalars) {
      arguments.push_back(view_text(first, argument.axes));
    } else if (bytes_of(argument.dtype) == 8) {
      arguments.push_back(
          fmt::format("kit::Joined<{}>({}, {})", c_type(argument.dtype), scalar_text(first), scalar_text(*place++)));
    } else {
      arguments.push_back(fmt::format("static_cast<{}>({})", c_type(argument.dtype), scalar_text(first)));
    }
  }
  return fmt::format("{}({});", CustomSources(&CustomArgs::ascend).add(*use.op),
                     comma_separated(arguments, std::identity()));
}

std::string count_text(const VectorStage& stage, const VectorCall& call) {
  if (stage.is<CustomLoop>()) return fmt::format("shell.tile.Elements({:#b})", call.layout);
  if (call.level == Level::Shared) return "shell.tile.SharedValues()";
  return call.level == Level::Outputs ? "shell.tile.Outputs()" : "shell.tile.Elements()";
}

std::string_view header_for(const VectorStage& stage) {
  return stage.visit([](const OneOf<MapLoop, ResidentLoop> auto&) { return "templates"; },
                     [](const FoldLoop&) { return "folds"; }, [](const ScanLoop&) { return "scans"; },
                     [](const CustomLoop&) { return "custom"; }, [](const ProductLoop&) { return "mixed"; });
}

class KernelWriter {
 public:
  explicit KernelWriter(const Operator& op) : op_(op), arrays_(op.array_names()) {}

  std::string write() && {
    for (const Instance& instance : op_.instances) write_instance(instance);
    TextWriter members;
    for (const std::string& name : arrays_) members.line("GM_ADDR {}Gm;", name);
    const std::string bodies =
        bodies_of(op_).inclusions("template <class T, int32_t RANK>\nusing Tile = kit::TileView<T, RANK>;\n");
    return from_template(op_, "kernel.h",
                         {{"INCLUDES", includes()},
                          {"TENSORS", members.text()},
                          {"DEFINITIONS", bodies + functions_.text() + monoids_ + instances_}});
  }

 private:
  std::string includes() const {
    std::set<std::string_view> headers;
    for (const Instance& instance : op_.instances) {
      for (const Version& version : instance.open.program.versions) {
        if (version.kind == Version::Kind::Triangular) headers.insert("triangles");
        for (const VectorStage& stage : version.stages) headers.insert(header_for(stage));
      }
    }
    if (headers.empty()) headers.insert("templates");
    TextWriter out;
    for (const std::string_view header : headers) out.line("#include \"tilefold/{}.h\"", header);
    return out.text();
  }

  static void write_struct(std::string& text, std::string_view heading, const std::function<void(TextWriter&)>& write) {
    TextWriter members;
    write(members);
    text +=
        filled("@HEADING@ {\n  @MEMBERS@\n};\n\n", {{"HEADING", std::string(heading)}, {"MEMBERS", members.text()}});
  }

  void write_instance(const Instance& instance) {
    ProcessNames names{arrays_};
    for (const Version& version : instance.open.program.versions) {
      std::vector<std::string>& structs = names.stages.emplace_back();
      for (const VectorStage& stage : version.stages)
        structs.push_back(stage.is<ProductLoop>() ? "" : struct_for(stage, instance.dtype()));
    }
    write_struct(instances_, fmt::format("template <>\nstruct Kernel<{}>", device_type(instance.dtype())),
                 [&](TextWriter& out) { write_processes(out, instance.open.program, names, op_.is_mixed()); });
  }

  /// Versions share the stages that they have in common.
  std::string struct_for(const VectorStage& stage, DType dtype) {
    TextWriter members;
    write_stage(members, stage);
    const auto [entry, is_new] = stage_names_.try_emplace(members.text());
    if (!is_new) return entry->second;
    const std::string stem = stage.is<ResidentLoop>() ? "resident" : identifier_for(stage.name);
    entry->second = unused_name(camel_case(fmt::format("{}_{}_stage", name_of(dtype), stem)), struct_names_);
    write_struct(instances_, fmt::format("/// {}\nstruct {}", stage.name, entry->second),
                 [&](TextWriter& out) { out.lines(filled(members.text(), {{"SELF", entry->second}})); });
    return entry->second;
  }

  static void write_layouts(TextWriter& out, const VectorStage& stage) {
    out.lines("using Shell = kit::Shell<StageData, kit::BoundTile<StageData, @SELF@>>;");
    out.line("static constexpr uint32_t WHOLE = {:#b};", stage.reduced.to_ulong());
    out.block("static __aicore__ inline uint32_t LayoutOf(int32_t operand)", [&] {
      out.line("const uint32_t layouts[StageData::OPERANDS] = {{{}}};",
               comma_separated(stage.operands, [](const VectorOperand& x) { return fmt::format("{:#b}", x.layout); }));
      out.lines("return layouts[operand];");
    });
  }

  static void write_footprint(TextWriter& out, const VectorStage& stage) {
    out.block("static __aicore__ inline kit::Footprint Bytes()", [&] {
      out.lines("kit::Footprint bytes;");
      for (size_t area = 0; area < kAreaNames.size(); ++area) {
        if (stage.footprint[area] > 0) out.line("bytes.{} = {};", kAreaNames[area], stage.footprint[area]);
      }
      out.lines("return bytes;");
    });
  }

  void write_stage(TextWriter& out, const VectorStage& stage) {
    if (!stage.reduction.monoids.empty()) out.line("using Monoid = {};", monoid_for(stage.reduction));
    if (const auto* scan = stage.as<ScanLoop>()) {
      out.line("static constexpr bool IS_REVERSED = {};", scan->is_reversed);
      out.line("static constexpr bool IS_EXCLUSIVE = {};", scan->is_exclusive);
      out.line("static constexpr bool MAY_SPLIT = {};", !scan->total.empty());
    }
    if (stage.is<CustomLoop>()) write_layouts(out, stage);
    write_footprint(out, stage);
    const auto copies = [&](std::string_view step, Area area) {
      method(out, step, true, [&](TextWriter& body) { write_copies(body, stage, area); });
    };
    const auto work = [&](std::string_view step, const VectorCalls& calls) {
      method(out, step, false, [&](TextWriter& body) { write_calls(body, stage, calls); });
    };
    const auto reduce = [&](const VectorCalls& calls) {
      copies("CopyInShared", Area::Shared);
      out.block("static __aicore__ inline void Reduce(Shell& shell, const Planes& states)",
                [&] { write_calls(out, stage, calls, "states"); });
    };
    copies("CopyIn", Area::In);
    stage.visit([&](const OneOf<CustomLoop, ProductLoop> auto&) { work("Compute", stage.before); },
                [&](const MapLoop&) {
                  copies("CopyInShared", Area::Shared);
                  copies("CopyInPost", Area::PostIn);
                  work("Compute", stage.before);
                },
                [&](const FoldLoop&) {
                  copies("CopyInPost", Area::PostIn);
                  reduce(stage.before);
                  work("ComputePost", stage.after);
                  copies("CopyOutPost", Area::PostOut);
                },
                [&](const ScanLoop& scan) {
                  copies("CopyInPost", Area::PostIn);
                  work("BeginCarry", scan.first_carry);
                  if (!scan.total.empty()) reduce(scan.total);
                  if (!scan.total.empty()) write_advance(out, scan);
                  method(out, "Compute", false, [&](TextWriter& body) { write_scan(body, stage, scan); });
                },
                [&](const ResidentLoop& resident) {
                  copies("CopyInShared", Area::Shared);
                  copies("CopyInPost", Area::PostIn);
                  work("ComputeShared", resident.on_shared);
                  work("Compute", stage.before);
                  copies("CopyOutPost", Area::PostOut);
                });
    if (stage.is<FoldLoop>()) return;
    method(out, "PrepareOut", false, [&](TextWriter& body) { write_preparations(body, stage); });
    copies("CopyOut", Area::Out);
  }

  void write_copies(TextWriter& out, const VectorStage& stage, Area area) const {
    const bool is_load = area != Area::Out && area != Area::PostOut;
    for (size_t i = 0; i < stage.operands.size(); ++i) {
      const auto& [buffer, offset, strides, place, layout] = stage.operands[i];
      if (place.area != area) continue;
      if (buffer == Operand::kIndex) {
        out.line("shell.Count(/*plane=*/{}, /*operand=*/{});", place.plane, i);
        continue;
      }
      const std::string array = ProcessNames{arrays_}.array(buffer);
      const int64_t bits = 8 * bytes_of(place.dtype);
      out.line("shell.{}<uint{}_t>({}, /*plane=*/{}, {}, /*operand=*/{}{});", is_load ? "Load" : "Store", bits,
               area_text(area), place.plane, array, i, is_load ? fill_argument(buffer, place.dtype) : "");
    }
  }

  static void write_preparations(TextWriter& out, const VectorStage& stage) {
    for (size_t i = 0; i < stage.operands.size(); ++i) {
      const Place& place = stage.operands[i].place;
      if (place.area == Area::Out)
        out.line("shell.PrepareStore<uint{}_t>(/*plane=*/{}, /*operand=*/{});", 8 * bytes_of(place.dtype), place.plane,
                 i);
    }
  }

  std::string fill_argument(int64_t buffer, DType dtype) const {
    const std::optional<double> fill = buffer < std::ssize(op_.inputs) ? op_.inputs[buffer].fill : std::nullopt;
    if (!fill) return "";
    if (bytes_of(dtype) == 8 && *fill != 0)
      fail<ValueError>("{} has 64 bits, so only 0 can stand in for it", op_.inputs[buffer].name);
    uint64_t word = Number::from_double(dtype, *fill).bits;
    for (int64_t bits = 8 * bytes_of(dtype); bits < 32; bits *= 2) word |= word << bits;
    return ", " + c_literal({DType::UInt32, word});
  }

  /// Gives the places of inputs and results the operator's names for them.
  VectorCall named(VectorCall call) const {
    const auto name = [&](Places& places) {
      for (Place& place : places) place.name = place.buffer ? arrays_[*place.buffer] : place.name;
    };
    name(call.params);
    name(call.results);
    if (!call.formula) return call;
    const auto formula = std::make_shared<StepFormula>(*call.formula);
    name(formula->params);
    name(formula->results);
    call.formula = formula;
    return call;
  }

  void write_chain(TextWriter& out, const VectorCall& call, const Arguments& planes, const std::string& count) {
    if (!call.walks_outputs()) return call_vf(out, functions_.chain(call), concat(planes, Arguments{count}));
    const auto [rows, columns] = functions_.walks(call);
    out.line("kit::{}Tile<{}, {}>(shell.tile, {});", call.reduction.monoids.empty() ? "Map" : "Reduce", rows, columns,
             comma_separated(planes, std::identity()));
  }

  void write_calls(TextWriter& out, const VectorStage& stage, const VectorCalls& calls, PlanePointers& pointers) {
    for (const VectorCall& given : calls) {
      const VectorCall call = named(given);
      if (call.kind == VectorCall::Kind::Body) {
        out.lines(body_call_text(*stage.as<CustomLoop>()->call.use, call.params));
        continue;
      }
      Arguments planes;
      for (Place place : concat(call.results, call.params)) {
        if (call.kind != VectorCall::Kind::Chain) place.dtype = DType::UInt32;
        planes.push_back(pointers.argument_for(place));
      }
      const std::string count = count_text(stage, call);
      switch (call.kind) {
        case VectorCall::Kind::Chain: write_chain(out, call, planes, count); break;
        case VectorCall::Kind::Split: call_vf(out, "kit::SplitVf", concat(planes, Arguments{count})); break;
        case VectorCall::Kind::Join: call_vf(out, "kit::JoinVf", concat(planes, Arguments{count})); break;
        case VectorCall::Kind::Zero: out.line("kit::Fill({}, 0, shell.work.count);", planes[0]); break;
        case VectorCall::Kind::Body: break;
      }
    }
  }

  void write_calls(TextWriter& out, const VectorStage& stage, const VectorCalls& calls,
                   std::string root = "shell.root") {
    PlanePointers pointers(out, std::move(root));
    write_calls(out, stage, calls, pointers);
  }

  void write_scan(TextWriter& out, const VectorStage& stage, const ScanLoop& scan) {
    const Arguments planes = concat(plane_arguments("shell.prefixes", scan.finish.result_dtypes()),
                                    plane_arguments("shell.root", scan.advance.result_dtypes()),
                                    plane_arguments("shell.states", dtypes_of(scan.monoid.identity)));
    const Arguments arguments = concat(planes, Arguments{"block.rows", "block.pitch", "block.width"});
    PlanePointers pointers(out, "shell.root");
    write_calls(out, stage, stage.before, pointers);
    out.lines("const kit::Block block = shell.tile.ScanBlock();");
    if (stage.is_sequential) {
      call_vf(out, functions_.scan_columns(scan), arguments);
    } else {
      out.block("if (shell.tile.IsTailR())", [&] { call_vf(out, functions_.scan_rows(scan), arguments); });
      out.block("if (!shell.tile.IsTailR())", [&] { call_vf(out, functions_.scan_columns(scan), arguments); });
    }
    write_calls(out, stage, stage.after, pointers);
  }

  void write_advance(TextWriter& out, const ScanLoop& scan) {
    out.block("static __aicore__ inline void Advance(Shell& shell, const Planes& totals, uint16_t rows)", [&] {
      call_vf(out, functions_.advance(scan),
              concat(plane_arguments("shell.root", scan.advance.result_dtypes()),
                     plane_arguments("totals", dtypes_of(scan.monoid.identity)),
                     Arguments{"rows", "shell.root.count", "shell.tile.Outputs()"}));
    });
  }

  /// Several reductions in one pass are one monoid, with their planes side by side.
  std::string monoid_for(const LegalizedReduction& reduction) {
    TextWriter fill;
    TextWriter combine;
    int64_t plane = 0;
    std::string stem;
    for (const LegalizedMonoid& monoid : reduction.monoids) {
      const auto at = [&](std::string_view planes) {
        return plane_arguments(planes, dtypes_of(monoid.identity), plane);
      };
      call_vf(combine, functions_.combine(monoid),
              concat(at("dst"), at("a"), at("b"), Arguments{"rows", "pitch", "width"}));
      for (const Number& word : monoid.identity)
        fill.line("kit::Fill(planes.At<uint32_t>({}), {}, count);  // {}", kWordBytes * plane++,
                  c_literal({DType::UInt32, word.bits}), word.to_string());
      if (stem.size() < 24) stem += camel_case(monoid.name);
    }
    const std::string members = from_template(
        op_, "monoid.h", {{"PLANES", std::to_string(plane)}, {"FILL", fill.text()}, {"COMBINE", combine.text()}});
    const auto [entry, is_new] = monoid_names_.emplace(members, stem + "Monoid");
    if (!is_new) return entry->second;
    if (const int64_t count = ++monoid_counts_[stem]; count > 1) entry->second += std::to_string(count);
    write_struct(monoids_, "struct " + entry->second, [&](TextWriter& out) { out.lines(members); });
    return entry->second;
  }

  const Operator& op_;
  std::vector<std::string> arrays_;
  VectorFunctionWriter functions_;
  std::map<std::string, std::string> monoid_names_;  ///< By their members.
  std::map<std::string, int64_t> monoid_counts_;
  std::map<std::string, std::string> stage_names_;  ///< By their members.
  std::set<std::string> struct_names_;
  std::string monoids_;
  std::string instances_;
};

}  // namespace

CustomSources bodies_of(const Operator& op) {
  CustomSources bodies(&CustomArgs::ascend);
  for (const Instance& instance : op.instances) {
    for (const CustomDefinition* custom : instance.graph.custom_operations()) bodies.add(*custom);
  }
  return bodies;
}

std::string kernel_source(const Operator& op) { return KernelWriter(op).write(); }

std::string tiling_data_source(const Operator& op) {
  int64_t rank = 2;
  int64_t stages = 1;
  int64_t products = 1;
  size_t operands = 1;
  size_t scalars = 1;
  for (const Instance& instance : op.instances) {
    rank = std::max(rank, instance.geometry.max_pattern_rank);
    for (const Version& version : instance.open.program.versions) {
      const int64_t on_cubes = std::ranges::count_if(version.stages, &VectorStage::is<ProductLoop>);
      products = std::max(products, on_cubes);
      stages = std::max(stages, std::ssize(version.stages) - on_cubes);
      for (const VectorStage& stage : version.stages) {
        operands = std::max(operands, stage.operands.size());
        scalars = std::max(scalars, stage.scalars.results.size());
      }
    }
  }
  const std::string data =
      op.is_mixed()
          ? fmt::format("kit::MixedTilingData<StageData, /*stages*/ {}, tilefold::ProductTiling, {}>", stages, products)
          : fmt::format("kit::TilingData<StageData, /*stages*/ {}>", stages);
  const std::string product_header = op.is_mixed() ? "#include \"tilefold/product_tiling.h\"\n" : "";
  return from_template(op, "tiling_data.h",
                       {{"INCLUDES", product_header + "#include \"tilefold/tiling_data.h\""},
                        {"RANK", std::to_string(rank)},
                        {"TILING_DATA", data},
                        {"OPERANDS", std::to_string(operands)},
                        {"SCALARS", std::to_string(scalars)}});
}

}  // namespace tilefold::ascend
