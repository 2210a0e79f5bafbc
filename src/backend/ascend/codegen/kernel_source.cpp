#include "backend/ascend/codegen/kernel_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/ascend/codegen/compute_writer.h"
#include "backend/ascend/codegen/process_source.h"
#include "backend/ascend/plan/places.h"
#include "backend/source/c_printer.h"
#include "backend/source/custom_source.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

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

std::string_view header_for(const VectorStage& stage) {
  return stage.visit([](const OneOf<MapLoop, ResidentLoop> auto&) { return "templates"; },
                     [](const FoldLoop&) { return "folds"; }, [](const ScanLoop&) { return "scans"; },
                     [](const CustomLoop&) { return "custom"; }, [](const ProductLoop&) { return "mixed"; });
}

class KernelWriter {
 public:
  explicit KernelWriter(const Operator& op)
      : op_(op), arrays_(op.array_names()), compute_(op.chip.has_registers ? regbase_writer() : membase_writer()) {}

  std::string write() && {
    for (const Instance& instance : op_.instances) write_instance(instance);
    TextWriter members;
    for (const std::string& name : arrays_) members.line("GM_ADDR {}Gm;", name);
    const std::string bodies =
        bodies_of(op_).inclusions("template <class T, int32_t RANK>\nusing Tile = kit::TileView<T, RANK>;\n");
    return from_template(op_, "kernel.h",
                         {{"INCLUDES", includes()},
                          {"TENSORS", members.text()},
                          {"ALIASES", op_.chip.has_registers ? "namespace Reg = AscendC::Reg;"
                                                             : "using AscendC::SELMODE;\nusing kit::As;"},
                          {"DEFINITIONS", bodies + compute_->definitions() + instances_}});
  }

 private:
  std::string includes() const {
    std::set<std::string_view> headers = compute_->headers();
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
    write_stage(members, named(stage));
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
    if (!stage.reduction.monoids.empty()) out.line("using Monoid = {};", compute_->monoid_for(stage.reduction));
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
      method(out, step, false, [&](TextWriter& body) { compute_->write_calls(body, stage, calls, "shell.root"); });
    };
    const auto reduce = [&](const VectorCalls& calls) {
      copies("CopyInShared", Area::Shared);
      out.block("static __aicore__ inline void Reduce(Shell& shell, const Planes& states)",
                [&] { compute_->write_calls(out, stage, calls, "states"); });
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
                  compute_->write_scanner(out, scan);
                  method(out, "Compute", false, [&](TextWriter& body) { compute_->write_scan(body, stage, scan); });
                },
                [&](const ResidentLoop& resident) {
                  copies("CopyInShared", Area::Shared);
                  copies("CopyInPost", Area::PostIn);
                  work("ComputeShared", resident.on_shared);
                  write_resident(out, stage, resident.plain);
                  copies("CopyOutPost", Area::PostOut);
                });
    if (stage.is<FoldLoop>()) return;
    method(out, "PrepareOut", false, [&](TextWriter& body) { write_preparations(body, stage); });
    copies("CopyOut", Area::Out);
  }

  void write_resident(TextWriter& out, const VectorStage& stage, const VectorCalls& plain) {
    if (!plain.empty()) {
      out.lines("/// Gives false if a statistic may have left the range of float32.");
      out.block("static __aicore__ inline bool ComputePlain(Shell& shell)", [&] {
        compute_->write_calls(out, stage, plain, "shell.root");
        out.lines("return true;");
      });
    }
    method(out, "Compute", false, [&](TextWriter& body) {
      if (!plain.empty()) body.lines("if (kit::HasDenseOutputs(shell.tile) && ComputePlain(shell)) return;");
      compute_->write_calls(body, stage, stage.before, "shell.root");
    });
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
    const auto name_one = [&](Place& place) { place.name = place.buffer ? arrays_[*place.buffer] : place.name; };
    const auto name = [&](Places& places) { std::ranges::for_each(places, name_one); };
    name(call.params);
    name(call.results);
    for (TensorCall& each : call.tensor_calls) {
      name(each.results);
      std::ranges::for_each(each.operands, name_one, &TensorOperand::place);
    }
    if (!call.formula) return call;
    const auto formula = std::make_shared<StepFormula>(*call.formula);
    name(formula->params);
    name(formula->results);
    call.formula = formula;
    return call;
  }

  VectorStage named(VectorStage stage) const {
    std::vector<VectorCalls*> lists = {&stage.before, &stage.after};
    if (auto* scan = std::get_if<ScanLoop>(&stage.loop)) lists.insert(lists.end(), {&scan->first_carry, &scan->total});
    if (auto* resident = std::get_if<ResidentLoop>(&stage.loop))
      lists.insert(lists.end(), {&resident->on_shared, &resident->plain});
    for (VectorCalls* calls : lists) {
      for (VectorCall& call : *calls) call = named(call);
    }
    return stage;
  }

  const Operator& op_;
  std::vector<std::string> arrays_;
  std::unique_ptr<ComputeWriter> compute_;
  std::map<std::string, std::string> stage_names_;  ///< By their members.
  std::set<std::string> struct_names_;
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
