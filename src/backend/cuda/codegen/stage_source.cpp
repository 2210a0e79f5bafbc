#include "backend/cuda/codegen/stage_source.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backend/cuda/codegen/body_source.h"
#include "backend/cuda/codegen/thread_fold.h"
#include "backend/cuda/plan/slotted.h"
#include "backend/plan/joined_folds.h"
#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

using Texts = FunctionWriter::Texts;

constexpr std::array<std::string_view, 8> kAccessNames = {"Dense",     "Reversed", "Same",    "Strided",
                                                          "Crosswise", "Bytes",    "Swapped", "Index"};

/// Whether a scan merges each earlier total into all of a thread's prefixes as it arrives, rather than once at the end.
/// That keeps a running sum of non-negative floats from decreasing through rounding, but only cheap sums can afford it.
bool spreads(const Monoid& monoid) {
  const auto adds_floats = [](const Instruction& x) { return x.op == Op::Add && is_float(x.dtype); };
  return std::ranges::any_of(monoid.combine.instructions, adds_floats) &&
         monoid.combine.cost() <= 2 * std::ssize(monoid.identity);
}

std::string picked(std::string_view tuple, const std::vector<int64_t>& places) {
  return '{' + comma_separated(places, [&](int64_t place) { return fmt::format("{}.f{}", tuple, place); }) + '}';
}

class StageWriter {
 public:
  StageWriter(const std::string& name, const GpuStage& stage, FunctionWriter& writer)
      : name_(name),
        gpu_(stage),
        stage_(for_threads(*stage.stage)),
        scalars_(scalars_taken(stage_)),
        writer_(writer),
        out_(writer.out) {}

  void write(const GpuSchedule& schedule, std::span<const Access> accesses) {
    out_.line("// {}", c_string(stage_.name));
    nest(name_, [&] {
      write_constants(schedule);
      stage_.visit([&](const MapStage&) { write_sweeps(accesses, [] {}); },
                   [&](const FoldStage&) { write_sweeps(accesses, [&] { write_folds(); }); },
                   [&](const ScanStage& own) { write_sweeps(accesses, [&] { write_scan(own.scan); }); },
                   [&](const CustomStage&) { write_body_call(name_, gpu_, accesses, out_); },
                   [&](const ScatterStage& own) { write_sweeps(accesses, [&] { write_scatter(own); }); },
                   [&](const SortStage& own) { write_sweeps(accesses, [&] { write_sort(own); }); },
                   [](const WindowStage&) { throw InternalError("CUDA has no code for a window"); });
    });
    out_.lines("\n");
  }

 private:
  template <class Body>
  void nest(std::string_view name, const Body& body) {
    if (name != name_) out_.lines("\n");
    out_.block(fmt::format("struct {}", name), body, "};");
  }

  std::string place_params() const { return fmt::format("const Part<{0}>& part, const Place<{0}>& place", name_); }

  void write_constants(const GpuSchedule& schedule) {
    const int bits = gpu_.needs_wide_indices() ? 64 : 32;
    const GpuSchedule::Held held = schedule.held.value_or(GpuSchedule::Held());
    out_.line("using Index = uint{}_t;", bits);
    // A held row's vectors are then at constant distances from one address.
    out_.line("using Offset = uint{}_t;", schedule.held ? 64 : bits);
    out_.line("using Registers = {};", schedule.held ? "struct Registers" : "Nothing");
    out_.line("static constexpr uint32_t kBlockThreads = {}, kTeam = {}, kMergeTeam = {}, kCluster = {};",
              schedule.block_threads, schedule.team, schedule.merge_team, schedule.cluster);
    out_.line("static constexpr int kPhase = {}, kScratchOffset = {};", gpu_.phase, held.scratch_offset);
    out_.line("static constexpr bool kIsHeld = {}, kHasScans = {}, kMayDoubt = {};", schedule.held.has_value(),
              held.has_scans, gpu_.sureness.has_value());
    if (schedule.held) {
      out_.line("static constexpr int kLiveSteps = {}, kWholeSteps = {}, kStepsAhead = {};", held.live_steps,
                held.whole_steps, held.steps_ahead);
    }
    out_.line("static constexpr int kOperands = {}, kScalars = {}, kLanes = {}, kSteps = {};", gpu_.operands.size(),
              scalars_.size(), gpu_.lanes, schedule.steps);
    out_.line("static constexpr int kKeptRank = {}, kReducedRank = {}, kTileRank = {}, kCutAxis = {};",
              gpu_.kept.size(), gpu_.reduced.size(), gpu_.tiles.size(), gpu_.cut_axis);
    out_.line("static constexpr bool kRunsAlongRows = {}, kIsRagged = {}, kHasChecks = {};", gpu_.runs_along_rows,
              gpu_.is_ragged(), !stage_.outputs.checks.empty());
    std::string strides;
    for (int64_t i = 0; i < std::ssize(gpu_.operands); ++i) {
      const int64_t stride = gpu_.vector_axis().stride_bytes[i];
      const int64_t unit = gpu_.operands[i].is_index() ? 1 : bytes_of(gpu_.operands[i].dtype);
      if (stride == 0 || std::abs(stride) == unit) strides += fmt::format("operand == {} ? {} : ", i, stride);
    }
    writer_.member("int64_t lane_stride(int operand, int64_t given)", strides + "given");
  }

  std::string operand_type(int64_t index, Access access) const {
    const Operand& operand = gpu_.operands[index];
    const std::string lanes = fmt::format("{}, {}", stored_type(operand.dtype), gpu_.lanes_of(index));
    std::string in_memory =
        fmt::format("Operand<{}, {}, Access::{}{}>", index, lanes, kAccessNames[static_cast<size_t>(access)],
                    operand.is_local ? ", /*kIsLocal=*/true" : "");
    if (!gpu_.holdings.contains(index)) return in_memory;
    const std::string held = fmt::format("Held<&Registers::slot{}, {}>", gpu_.holdings.at(index).slot, lanes);
    return gpu_.touches_memory(index) ? fmt::format("AlsoHeld<{}, {}>", in_memory, held) : held;
  }

  /// Writes the operands and both sweeps, and between the sweeps calls `write_algebra` for the folds or the scan.
  template <class WriteAlgebra>
  void write_sweeps(std::span<const Access> accesses, const WriteAlgebra& write_algebra) {
    std::string crosswise;
    for (int64_t i = 0; i < std::ssize(gpu_.operands); ++i) {
      out_.line("using X{} = {};", i, operand_type(i, accesses[i]));
      if (accesses[i] == Access::Crosswise) crosswise += fmt::format("operand == {} || ", i);
    }
    if (gpu_.is_crosswise()) writer_.member("bool is_crosswise(int operand)", crosswise + "false");
    if (!stage_.is_map()) nest("Elements", [&] { write_sweep(with_position(stage_.elements), ""); });
    write_algebra();
    nest("Outputs", [&] { write_outputs(); });
  }

  Sweep with_position(Sweep sweep) const {
    if (!stage_.reads_position()) return sweep;
    sweep.sources.push_back({Source::Kind::Operand, std::ssize(stage_.operands)});
    Builder builder;
    const Values results = builder.call(sweep.body, builder.params(sweep.body.params));
    sweep.body = builder.finish(concat(results, Values{builder.param(DType::Int64)}));
    return sweep;
  }

  std::string value_of(const Source& source, DType dtype) const {
    switch (source.kind) {
      case Source::Kind::Operand:
        return fmt::format(fmt::runtime(dtype == DType::Bool ? "(x.x{}.lanes[lane] != 0)" : "x.x{}.lanes[lane]"),
                           source.index);
      case Source::Kind::State: return fmt::format("state.f{}", source.index);
      case Source::Kind::Scalar:
        return fmt::format("scalar<{}>(scalars[{}])", c_type(dtype, Dialect::Cuda),
                           std::ranges::find(scalars_, source.index) - scalars_.begin());
    }
    unreachable();
  }

  void write_sweep(const Sweep& sweep, std::string_view more_params) {
    std::string fields;
    Texts loads;
    Texts arguments;
    for (const Source& source : sweep.sources) {
      arguments.push_back(value_of(source, sweep.body.params[arguments.size()]));
      if (source.kind != Source::Kind::Operand) continue;
      fields += fmt::format(" X{0}::Lanes x{0};", source.index);
      loads.push_back(fmt::format("X{}::load(part, place)", source.index));
    }
    out_.line("struct Loaded {{{} }};", fields);
    writer_.tuple("Values", sweep.body.result_dtypes());
    writer_.member(fmt::format("Loaded load({})", place_params()), '{' + comma_separated(loads, std::identity()) + '}');
    writer_.member(fmt::format("Values compute(const Loaded& x, int lane, const int64_t* scalars{})", more_params),
                   sweep.body, arguments);
  }

  void write_folds() {
    const ThreadFold folds(stage_);
    nest("Merge", [&] { writer_.monoid(folds.monoid, true); });
    std::string carried_type = "Nothing";
    std::string leaf = "Nothing()";
    Texts carried;
    for (size_t i = 0; i < folds.passes.size(); ++i) {
      const ThreadFold::Pass& pass = folds.passes[i];
      nest(fmt::format("Pass{}", i), [&] {
        if (i + 1 == folds.passes.size()) {
          out_.line("using Carried = Merge::State;");
        } else {
          writer_.tuple("Carried", pass.finish.result_dtypes());
        }
        writer_.monoid(pass.monoid, true);
        writer_.member(fmt::format("State lift(const Elements::Values& x, const {}& carried)", carried_type), pass.lift,
                       concat(FunctionWriter::fields_of("x", pass.lift.params.size() - carried.size()), carried));
        writer_.fold_step(
            fmt::format("State add(const State& state, const Elements::Values& x, const {}& carried)", carried_type),
            pass.add,
            concat(FunctionWriter::fields_of("x", pass.lift.params.size() - carried.size()), carried,
                   FunctionWriter::fields_of("state", pass.monoid.identity.size())));
        writer_.member(
            fmt::format("Carried finish(int32_t count, const {}& carried, const State& state)", carried_type),
            pass.finish,
            concat(Texts{"count"}, carried, FunctionWriter::fields_of("state", pass.monoid.identity.size())));
      });
      carried = FunctionWriter::fields_of("carried", pass.finish.results.size());
      carried_type = fmt::format("Pass{}::Carried", i);
      leaf = fmt::format("leaf.pass<Pass{}>({})", i, leaf);
    }
    out_.line("\nstatic constexpr bool kCommutes = {};", stage_.is_commutative());
    writer_.member(fmt::format("Merge::State fold(const Leaf<{}>& leaf)", name_), leaf);
  }

  void write_scan(const Scan& scan) {
    const Scanner& scanner = scan.scanner;
    const bool clamps = scanner.monoid.combine == op_monoid(Op::Add, DType::Float32).combine;
    nest("Merge", [&] { writer_.monoid(scanner.long_monoid(), false); });
    out_.line("\nstatic constexpr bool kIsExclusive = {}, kIsSequential = {}, kClamps = {}, kSpreads = {};",
              scan.is_exclusive, scanner.is_sequential, clamps, !clamps && spreads(scanner.monoid));
    writer_.tuple("Carry", scanner.carry_dtypes());
    writer_.tuple("Results", scanner.finish.result_dtypes());
    writer_.member("Merge::State element(const Elements::Values& x)", picked("x", scan.elements));
    writer_.member("Carry first_carry(const Elements::Values& x)", picked("x", scan.first_carry));
    const Texts arguments = concat(FunctionWriter::fields_of("carry", scanner.fresh.size()),
                                   FunctionWriter::fields_of("prefix", scanner.monoid.identity.size()));
    writer_.member("Carry advance(const Carry& carry, const Merge::State& prefix)", scanner.advance, arguments);
    writer_.member("Results finish(const Carry& carry, const Merge::State& prefix)", scanner.finish, arguments);
  }

  void write_scatter(const ScatterStage& scatter) {
    const Monoid monoid = joined_monoid(scatter.folds);
    const Function element = labelled_element(stage_);
    std::vector<int64_t> scalars(monoid.identity.size());
    std::iota(scalars.begin(), scalars.end(), 0);
    nest("Merge", [&] { writer_.monoid(monoid, true); });
    writer_.member("Merge::State element(const Elements::Values& x)", element.with_results(scalars),
                   FunctionWriter::fields_of("x", element.params.size()));
    writer_.member("int64_t label(const Elements::Values& x)", fmt::format("x.f{}", scatter.label));
  }

  /// A partition is answered by a sort, which is one.
  void write_sort(const SortStage& sort) {
    const auto* const selection = std::get_if<Selection>(&sort.query);
    const auto* const groups = std::get_if<GroupSelection>(&sort.query);
    const auto* const sorting = std::get_if<Sorting>(&sort.query);
    const std::string_view query = std::visit(
        Overloaded{[](const Selection&) { return "Selection"; }, [](const GroupSelection&) { return "GroupSelection"; },
                   [](const WindowSelection&) { return "WindowSelection"; },
                   [](const WindowStanding&) { return "WindowStanding"; },
                   [](const OneOf<Sorting, Partitioning> auto&) { return "Sorting"; }},
        sort.query);
    out_.line("\nusing Key = {};", c_type(stage_.elements.body.result_dtypes()[sort.key]));
    out_.line("static constexpr Query kQuery = Query::{};", query);
    out_.line("static constexpr bool kHasSections = {}, kHasGapKeys = {}, kRanksGaps = {}, kTiesZeros = {};",
              has_sections(sort), groups != nullptr ? groups->has_gap_keys : !sort.label,
              selection != nullptr && selection->gaps != Selection::Gaps::Skipped,
              sorting != nullptr && sorting->ties_zeros);
    writer_.tuple("Results", stage_.state_dtypes());
    writer_.member("Key key(const Elements::Values& x)", fmt::format("x.f{}", sort.key));
    writer_.member("Key label(const Elements::Values& x)", sort.label ? fmt::format("x.f{}", *sort.label) : "0");
    if (const Function* rank = rank_function_of(sort.query))
      writer_.member("int64_t rank(int64_t count, const Elements::Values& x)", *rank,
                     {"count", fmt::format("x.f{}", sort.level)});
  }

  void write_outputs() {
    const Sweep& sweep = stage_.outputs;
    const std::string_view folded = stage_.has_folds() ? "Merge::State" : "Results";
    write_sweep(sweep, fmt::format(", const {}& state", stage_.is_map() ? "Nothing" : folded));
    out_.block(fmt::format("static TILEFOLD_INLINE void store({}, const Values (&y)[{}])", place_params(),
                           stage_.has_folds() ? gpu_.tracks() : gpu_.lanes),
               [&] {
                 for (const Store& store : sweep.stores)
                   out_.line("X{}::store(part, place, y, &Values::f{});", store.operand, store.value);
               });
    if (gpu_.sureness) writer_.member("bool is_sure(const Values& y)", fmt::format("y.f{}", *gpu_.sureness));
    std::string bits;
    for (size_t i = 0; i < sweep.checks.size(); ++i)
      bits += fmt::format("{}uint64_t{{!y.f{}}} << {}", i == 0 ? "" : " | ", sweep.checks[i].value, i);
    if (!bits.empty()) writer_.member("uint64_t failures(const Values& y)", bits);
  }

  const std::string& name_;
  const GpuStage& gpu_;
  Stage stage_;
  std::vector<int64_t> scalars_;
  FunctionWriter& writer_;
  TextWriter& out_;
};

}  // namespace

std::string_view stored_type(DType dtype) { return dtype == DType::Bool ? "uint8_t" : c_type(dtype, Dialect::Cuda); }

std::vector<int64_t> scalars_taken(const Stage& stage) {
  std::vector<int64_t> scalars;
  for (const Source& source : stage.all_sources()) {
    if (source.kind == Source::Kind::Scalar && std::ranges::count(scalars, source.index) == 0)
      scalars.push_back(source.index);
  }
  return scalars;
}

void write_stage(const std::string& name, const GpuStage& stage, const GpuSchedule& schedule,
                 std::span<const Access> accesses, FunctionWriter& writer) {
  StageWriter(name, stage, writer).write(schedule, accesses);
}

}  // namespace tilefold::cuda
