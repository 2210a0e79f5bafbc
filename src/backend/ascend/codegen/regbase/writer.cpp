#include <fmt/format.h>

#include "algebra/monoid.h"
#include "backend/ascend/codegen/compute_writer.h"
#include "backend/ascend/codegen/regbase/vector_draft.h"
#include "backend/ascend/codegen/regbase/vector_functions.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

using Arguments = std::vector<std::string>;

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

class RegBaseWriter final : public ComputeWriter {
 public:
  void write_calls(TextWriter& out, const VectorStage& stage, const VectorCalls& calls,
                   const std::string& root) override {
    PlanePointers pointers(out, root);
    for (const VectorCall& call : calls) write_call(out, stage, call, pointers);
  }

  void write_scan(TextWriter& out, const VectorStage& stage, const ScanLoop& scan) override {
    const Arguments planes = concat(plane_arguments("shell.prefixes", scan.finish.result_dtypes()),
                                    plane_arguments("shell.root", scan.advance.result_dtypes()),
                                    plane_arguments("shell.states", dtypes_of(scan.monoid.identity)));
    const Arguments arguments = concat(planes, Arguments{"block.rows", "block.pitch", "block.width"});
    PlanePointers pointers(out, "shell.root");
    for (const VectorCall& call : stage.before) write_call(out, stage, call, pointers);
    out.lines("const kit::Block block = shell.tile.ScanBlock();");
    if (stage.is_sequential) {
      call_vf(out, functions_.scan_columns(scan), arguments);
    } else {
      out.block("if (shell.tile.IsTailR())", [&] { call_vf(out, functions_.scan_rows(scan), arguments); });
      out.block("if (!shell.tile.IsTailR())", [&] { call_vf(out, functions_.scan_columns(scan), arguments); });
    }
    for (const VectorCall& call : stage.after) write_call(out, stage, call, pointers);
  }

  void write_scanner(TextWriter& out, const ScanLoop& scan) override {
    if (scan.total.empty()) return;
    out.block("static __aicore__ inline void Advance(Shell& shell, const Planes& totals, uint16_t rows)", [&] {
      call_vf(out, functions_.advance(scan),
              concat(plane_arguments("shell.root", scan.advance.result_dtypes()),
                     plane_arguments("totals", dtypes_of(scan.monoid.identity)),
                     Arguments{"rows", "shell.root.count", "shell.tile.Outputs()"}));
    });
  }

  std::set<std::string_view> headers() const override { return {}; }

 protected:
  void write_combine(TextWriter& out, const LegalizedReduction& reduction) override {
    constexpr std::string_view kHeading =
        "static __aicore__ inline void Combine(const Planes& dst, const Planes& a, const Planes& b, uint16_t rows, "
        "uint32_t pitch, uint32_t width)";
    out.block(kHeading, [&] {
      for (int64_t first = 0; const LegalizedMonoid& monoid : reduction.monoids) {
        const auto at = [&](std::string_view planes) {
          return plane_arguments(planes, dtypes_of(monoid.identity), first);
        };
        call_vf(out, functions_.combine(monoid),
                concat(at("dst"), at("a"), at("b"), Arguments{"rows", "pitch", "width"}));
        first += std::ssize(monoid.identity);
      }
    });
  }

  uint64_t bits_in_plane(Number word) const override { return word.bits; }
  std::string functions() const override { return functions_.text(); }

 private:
  void write_call(TextWriter& out, const VectorStage& stage, const VectorCall& call, PlanePointers& pointers) {
    if (call.kind == VectorCall::Kind::Body)
      return out.lines(body_call_text(*stage.as<CustomLoop>()->call.use, call.params));
    Arguments planes;
    for (Place place : concat(call.results, call.params)) {
      if (call.kind != VectorCall::Kind::Chain) place.dtype = DType::UInt32;
      planes.push_back(pointers.argument_for(place));
    }
    const Arguments count = {count_text(stage, call.level, call.layout)};
    if (call.walks_outputs()) {
      const auto [rows, columns] = functions_.walks(call);
      return out.line("kit::{}Tile<{}, {}>(shell.tile, {});", call.reduction.monoids.empty() ? "Map" : "Reduce", rows,
                      columns, comma_separated(planes, std::identity()));
    }
    switch (call.kind) {
      case VectorCall::Kind::Chain: return call_vf(out, functions_.chain(call), concat(planes, count));
      case VectorCall::Kind::Split: return call_vf(out, "kit::SplitVf", concat(planes, count));
      case VectorCall::Kind::Join: return call_vf(out, "kit::JoinVf", concat(planes, count));
      case VectorCall::Kind::Zero: return call_vf(out, "kit::FillVf", {planes[0], "0U", "shell.work.count"});
      case VectorCall::Kind::Body:
      case VectorCall::Kind::Check: return;
    }
  }

  VectorFunctionWriter functions_;
};

}  // namespace

std::unique_ptr<ComputeWriter> regbase_writer() { return std::make_unique<RegBaseWriter>(); }

}  // namespace tilefold::ascend
