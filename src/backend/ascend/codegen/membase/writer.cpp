#include <fmt/format.h>

#include "backend/ascend/codegen/formula_text.h"
#include "backend/ascend/codegen/membase/tensor_code.h"
#include "backend/ascend/plan/tensor_calls.h"

namespace tilefold::ascend {
namespace {

/// Writes a member function on sets of planes, which runs the routines in turn. Each has its own planes in every set,
/// after those of the routines before it; `words` has their numbers.
void write_routines(TextWriter& out, std::string_view name, const std::vector<TensorRoutine>& routines,
                    const std::vector<size_t>& words) {
  const std::map<Area, std::string> sets = {
      {Area::Out, "dst"}, {Area::In, "a"}, {Area::States, "b"}, {Area::Work, "spare"}};
  std::set<Area> used;
  TextWriter body;
  TensorCode code(body, [&](Area area) { return sets.at(*used.insert(area).first); }, /*shares_planes=*/true);
  int64_t skipped = 0;
  for (size_t i = 0; i < routines.size(); skipped += kWordBytes * static_cast<int64_t>(words[i++])) {
    const auto shift = [&](Place& place) { place.plane += place.area == Area::Work ? 0 : skipped; };
    for (TensorCall call : routines[i].calls) {
      std::ranges::for_each(call.results, shift);
      std::ranges::for_each(call.operands, shift, &TensorOperand::place);
      code.write(call, "count");
    }
  }
  code.barrier();
  const auto parameter = [&](Area area) { return "const Planes&" + (used.contains(area) ? ' ' + sets.at(area) : ""); };
  out.block(fmt::format("static __aicore__ inline void {}({}, uint32_t count)", name,
                        comma_separated(std::array{Area::Out, Area::In, Area::States, Area::Work}, parameter)),
            [&] { out.lines(body.text()); });
}

/// The statements of one of a stage's member functions.
class Method {
 public:
  Method(ComputeWriter& writer, TextWriter& out, const VectorStage& stage, const std::string& root)
      : writer_(writer),
        out_(out),
        stage_(stage),
        code_(
            out, [root](Area area) { return area == Area::Root ? root : area_text(area); }, /*shares_planes=*/false) {}

  TensorCode& code() { return code_; }
  bool uses_merger() const { return uses_merger_; }

  void write(const VectorCalls& calls) {
    for (const VectorCall& call : calls) {
      if (call.kind == VectorCall::Kind::Chain) {
        out_.lines(comment_for(call, "//"));
        for (const TensorCall& each : call.tensor_calls) write(call, each);
      } else if (call.kind == VectorCall::Kind::Body) {
        const std::string spare = fmt::format("kit::Spare{{shell.work.After({}), shell.copier.Bench()}}",
                                              call.tensor_calls[0].spare.plane / kWordBytes);
        code_.write_fenced(body_call_text(*stage_.as<CustomLoop>()->call.use, call.params, spare) +
                           "\nkit::Barrier();");
      } else if (call.kind == VectorCall::Kind::Check) {
        code_.write_check(call.params[0], call.tensor_calls[0]);
      } else {
        code_.write_fenced(fmt::format("kit::Fill({}.Tensor<int32_t>({}), 0, shell.work.count);",
                                       area_text(call.results[0].area), call.results[0].plane));
      }
    }
    code_.barrier();
  }

 private:
  void write(const VectorCall& chain, const TensorCall& call) {
    if (call.kind != TensorCall::Kind::Fold)
      return code_.write(call, call.broadcasts() ? "" : count_at(call.level, chain.layout));
    const LegalizedMonoid& monoid = chain.reduction.monoids[call.part];
    if (folds_in_hardware(monoid)) return code_.write_plain_fold(call, monoid, "shell.tile.Outputs()");
    uses_merger_ = true;
    code_.write_merger(call, writer_.monoid_for({{monoid}}), "shell.tile.Outputs()");
  }

  /// The name of a constant for the number of values at a level.
  std::string count_at(Level level, uint32_t layout) {
    constexpr std::array kStems = {"elements", "sharedValues", "outputs"};
    const auto [entry, is_new] = counts_.try_emplace(count_text(stage_, level, layout));
    if (is_new) {
      entry->second = unused_name(kStems.at(static_cast<size_t>(level)), taken_);
      out_.line("const uint32_t {} = {};", entry->second, entry->first);
    }
    return entry->second;
  }

  ComputeWriter& writer_;
  TextWriter& out_;
  const VectorStage& stage_;
  TensorCode code_;
  std::map<std::string, std::string> counts_;  ///< By expression.
  std::set<std::string> taken_;
  bool uses_merger_ = false;
};

class MemBaseWriter final : public ComputeWriter {
 public:
  void write_calls(TextWriter& out, const VectorStage& stage, const VectorCalls& calls,
                   const std::string& root) override {
    Method method(*this, out, stage, root);
    method.write(calls);
    if (method.uses_merger()) headers_.insert("merger");
  }

  void write_scan(TextWriter& out, const VectorStage& stage, const ScanLoop& /*scan*/) override {
    headers_.insert("intervals");
    Method method(*this, out, stage, "shell.root");
    method.write(stage.before);
    method.code().write_fenced(stage.is_sequential ? "kit::ScanColumns<@SELF@>(shell);"
                                                   : "kit::ScanTile<@SELF@>(shell);");
    method.write(stage.after);
  }

  void write_scanner(TextWriter& out, const ScanLoop& scan) override {
    constexpr int64_t kBeyondAnyTile = 1 << 20;
    const int64_t carries = std::ssize(scan.advance.results);
    out.line("using Interval = {};", monoid_for({{scan.monoid}}));
    out.line("static constexpr uint32_t LONGEST_INTERVAL = {};", std::min(scan.longest_interval, kBeyondAnyTile));
    out.line("static constexpr uint32_t CARRY_PLANES = {};", carries);
    out.line("static constexpr uint32_t RESULT_PLANES = {};", scan.finish.results.size());
    write_routines(out, "Finish", {routine_of(scan.finish, carries)}, {0});
    write_routines(out, "Carry", {routine_of(scan.advance, carries)}, {0});
    if (scan.total.empty()) return;
    out.block("static __aicore__ inline void Advance(Shell& shell, const Planes& totals, uint16_t rows)",
              [&] { out.lines("kit::CarryPast<@SELF@>(shell, totals, rows);"); });
  }

  std::set<std::string_view> headers() const override { return headers_; }

 protected:
  void write_combine(TextWriter& out, const LegalizedReduction& reduction) override {
    std::vector<TensorRoutine> routines;
    std::vector<size_t> words;
    for (const LegalizedMonoid& monoid : reduction.monoids) {
      routines.push_back(routine_of(monoid));
      words.push_back(monoid.identity.size());
    }
    write_routines(out, "Combine", routines, words);
  }

  uint64_t bits_in_plane(Number word) const override {
    return (is_half(word.dtype) ? word.cast(DType::Float32) : word).bits;
  }
  std::string functions() const override { return {}; }

 private:
  std::set<std::string_view> headers_;
};

}  // namespace

std::unique_ptr<ComputeWriter> membase_writer() { return std::make_unique<MemBaseWriter>(); }

}  // namespace tilefold::ascend
