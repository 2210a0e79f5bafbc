#include "kernel/stage.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

std::string describe(const Source& source) {
  switch (source.kind) {
    case Source::Kind::Operand: return fmt::format("operand {}", source.index);
    case Source::Kind::State: return fmt::format("state {}", source.index);
    case Source::Kind::Scalar: return fmt::format("scalar {}", source.index);
  }
  unreachable();
}

std::string result_reference(int64_t place) { return fmt::format("#{}", place); }

void write_folds(const std::vector<Fold>& folds, TextWriter& out) {
  for (const Fold& fold : folds) {
    out.line("fold {}{} with {}", comma_separated(fold.elements, result_reference),
             fold.mask ? " where " + result_reference(*fold.mask) : "", fold.reducer.to_string());
  }
}

void write_scan(const Scan& scan, TextWriter& out) {
  out.line("{}scan {} from {} with {}", scan.is_exclusive ? "exclusive " : "",
           comma_separated(scan.elements, result_reference), comma_separated(scan.first_carry, result_reference),
           scan.scanner.to_string());
}

const Scan* find_scan(const Stage& stage) {
  using Found = const Scan*;
  return stage.visit(
      [](const ScanStage& kind) -> Found { return &kind.scan; },
      [](const WindowStage& kind) -> Found { return &kind.scan; },
      [](const OneOf<MapStage, FoldStage, ScatterStage, SortStage, CustomStage> auto&) -> Found { return nullptr; });
}

double work_of_sort(const Stage& stage, const SortStage& sort) {
  // In passes over the keys, as the benchmark's `order` group has them.
  const double passes =
      std::visit(Overloaded{[](const OneOf<Selection, Partitioning> auto&) { return 8; },
                            [](const Sorting& own) { return own.count ? 4 : 32; }, [](const auto&) { return 32; }},
                 sort.query);
  const auto keys = static_cast<double>(element_count(stage.shape, ~AxisSet().set(0)));
  return keys * static_cast<double>(bytes_of(stage.state_dtypes()[0])) * passes;
}

}  // namespace

void Operand::set_layout(const Extent& offset, const Extents& strides) {
  offset_bytes = offset.hint();
  stride_bytes = strides.hints();
  symbolic_offset = offset.is_number() ? std::nullopt : std::optional(offset);
  symbolic_strides = strides.if_symbolic();
}

bool Sweep::loads(int64_t operand) const {
  return std::ranges::count(sources, Source{Source::Kind::Operand, operand}) > 0;
}

bool Sweep::touches(int64_t operand) const {
  return loads(operand) || std::ranges::count(stores, operand, &Store::operand) > 0;
}

Sweep Sweep::with_results(const std::vector<int64_t>& results) const {
  const Function pruned = body.with_results(results);
  Sweep part;
  Builder builder;
  Values arguments;
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    if (pruned.reads(i)) part.sources.push_back(sources[i]);
    arguments.push_back(pruned.reads(i) ? builder.param(body.params[i]) : builder.constant({body.params[i], 0}));
  }
  part.body = builder.finish(builder.call(pruned, arguments));
  return part;
}

std::string Sweep::to_string() const {
  TextWriter out;
  out.line("load {}", comma_separated(sources, describe));
  out.line("body {}", body.to_string());
  for (const Check& check : checks) out.line("check {} or \"{}\"", result_reference(check.value), check.message);
  for (const Store& store : stores) out.line("store {} to operand {}", result_reference(store.value), store.operand);
  return out.text();
}

void ScatterStage::check_label(int64_t largest) const {
  if (largest >= group_count) fail<ValueError>("there is a label {}, and num_groups is {}", largest, group_count);
}

bool Stage::has_scan() const { return find_scan(*this) != nullptr; }

const std::vector<Fold>& Stage::folds() const {
  using Folds = const std::vector<Fold>&;
  static constinit const std::vector<Fold> kNone;
  return visit(
      [](const OneOf<FoldStage, ScatterStage> auto& own) -> Folds { return own.folds; },
      [](const OneOf<MapStage, ScanStage, WindowStage, SortStage, CustomStage> auto&) -> Folds { return kNone; });
}

std::vector<Fold>& Stage::mutable_folds() {
  if (!has_folds()) fail<InternalError>("the stage {} has no folds", name);
  return const_cast<std::vector<Fold>&>(folds());
}

const Scan& Stage::scan() const {
  if (!has_scan()) fail<InternalError>("the stage {} has no scan", name);
  return *find_scan(*this);
}

Scan& Stage::scan() { return const_cast<Scan&>(std::as_const(*this).scan()); }

std::vector<DType> Stage::state_dtypes() const {
  if (has_scan()) return scan().scanner.finish.result_dtypes();
  if (const auto* sort = as<SortStage>()) return state_dtypes_of(sort->query, elements.body.result_dtypes()[sort->key]);
  std::vector<DType> dtypes;
  for (const Fold& fold : folds()) dtypes = concat(dtypes, fold.reducer.monoid.dtypes());
  return dtypes;
}

bool Stage::reads_position() const {
  return std::ranges::any_of(folds(), [](const Fold& fold) { return fold.reducer.reads_position(); });
}

bool Stage::is_commutative() const {
  return !has_scan() &&
         std::ranges::all_of(folds(), [](const Fold& fold) { return fold.reducer.monoid.is_commutative; });
}

std::vector<Source> Stage::all_sources() const {
  const auto* custom = as<CustomStage>();
  return custom != nullptr ? custom->sources : concat(elements.sources, outputs.sources);
}

bool Stage::is_empty() const { return std::ranges::count(shape, 0) > 0; }

void Stage::set_extents(const Extents& extents) {
  shape = extents.hints();
  symbolic_shape = extents.if_symbolic();
}

int64_t Stage::bytes_of_operand(int64_t operand) const {
  if (operands[operand].is_index()) return 0;
  const bool is_element = has_scan() || is<CustomStage>() || elements.touches(operand);
  int64_t bytes = bytes_of(operands[operand].dtype);
  const Dims points = is_element || is_map() ? shape : outputs_shape();
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (operands[operand].stride_bytes[axis] != 0 || points[axis] == 0) bytes = checked_mul(bytes, points[axis]);
  }
  return bytes;
}

Dims Stage::outputs_shape() const { return tilefold::outputs_shape(kind, shape, reduced).hints(); }

double Stage::work() const {
  // A processor does about this many operations on a vector in the time that it takes to load one.
  constexpr double kOperationsPerLoad = 4;
  // A guess, at about what scalar code takes for an exponential.
  constexpr double kBodyCostPerByte = 16;
  if (is<CustomStage>()) {
    double bytes = 0;
    for (int64_t i = 0; i < std::ssize(operands); ++i) bytes += static_cast<double>(bytes_of_operand(i));
    return bytes * kBodyCostPerByte;
  }
  if (const auto* sort = as<SortStage>()) return work_of_sort(*this, *sort);
  const Sweep& sweep = main_sweep();
  int64_t bytes = 0;
  int64_t widest = 1;
  bool is_all_reused = has_folds();
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    if (!has_scan() && !sweep.touches(i)) continue;
    bytes += bytes_of(operands[i].dtype);
    widest = std::max(widest, bytes_of(operands[i].dtype));
    is_all_reused = is_all_reused && !operands[i].is_index() &&
                    bytes_of_operand(i) / bytes_of(operands[i].dtype) <= checked_product(shape) / kMinPairwiseExtent;
  }
  // A product that is blocked in registers reuses what it loads, so its loads are negligible.
  if (is_all_reused) bytes = 0;
  int64_t cost = sweep.body.cost() + (has_scan() ? scan().scanner.cost() + outputs.body.cost() : 0);
  for (const Fold& fold : folds()) {
    for (const LeafPass& pass : fold.reducer.passes) cost += pass.lift.cost() + pass.monoid.combine.cost();
  }
  const auto arithmetic = [&](int64_t operations) {
    return static_cast<double>(operations * widest) / kOperationsPerLoad;
  };
  const double on_elements =
      static_cast<double>(checked_product(shape)) * std::max(static_cast<double>(bytes), arithmetic(cost));
  if (!is<FoldStage>()) return on_elements;
  // Each output's state is stored, loaded and finished, which matters when each output has few elements.
  double per_output = arithmetic(outputs.body.cost());
  for (const DType dtype : state_dtypes()) per_output += static_cast<double>(2 * bytes_of(dtype));
  return on_elements + per_output * static_cast<double>(element_count(shape, ~reduced));
}

void Stage::report(uint64_t failed_checks) const {
  const int first = std::countr_zero(failed_checks);
  if (first < std::ssize(outputs.checks)) throw ValueError(outputs.checks[first].message);
}

std::string Stage::sweeps_text() const {
  TextWriter out;
  const auto write_sweeps = [&](const std::function<void()>& write_kind) {
    out.block("sweep over elements", [&] {
      out.lines(elements.to_string());
      write_kind();
    });
    out.block("sweep over outputs", [&] { out.lines(outputs.to_string()); });
  };
  visit([&](const MapStage&) { out.block("sweep over outputs", [&] { out.lines(outputs.to_string()); }); },
        [&](const FoldStage& fold) { write_sweeps([&] { write_folds(fold.folds, out); }); },
        [&](const ScatterStage& scatter) {
          write_sweeps([&] {
            write_folds(scatter.folds, out);
            out.line("by label {}", result_reference(scatter.label));
          });
        },
        [&](const OneOf<ScanStage, WindowStage> auto& own) { write_sweeps([&] { write_scan(own.scan, out); }); },
        [&](const SortStage& sort) {
          write_sweeps([&] {
            out.line("with keys {}{} and level {}, {}", result_reference(sort.key),
                     sort.label ? ", labels " + result_reference(*sort.label) : "", result_reference(sort.level),
                     tilefold::to_string(sort.query));
          });
        },
        [&](const CustomStage& custom) { out.line("call the body on {}", comma_separated(custom.sources, describe)); });
  return out.text();
}

std::string Stage::to_string() const {
  TextWriter out;
  out.block(fmt::format("stage {} over {}, {} {}", name, tuple_text(shape), has_scan() ? "scanning" : "reducing",
                        tuple_text(list_of(reduced))),
            [&] {
              if (const auto* own = as<WindowStage>()) out.line("{}", own->window.to_string());
              if (const auto* own = as<ScatterStage>()) out.line("into {}", counted(own->group_count, "group"));
              for (size_t i = 0; i < operands.size(); ++i) {
                const Operand& operand = operands[i];
                out.line("operand {}: {} {}{} {} + {}, strides {}", i, operand.is_output ? "out" : "in",
                         operand.byte_swapped ? "swapped " : "", name_of(operand.dtype),
                         operand.has_buffer()
                             ? fmt::format("{}buffer {}", operand.is_address ? "address in " : "", operand.buffer)
                             : "index",
                         operand.offset_bytes, tuple_text(operand.stride_bytes));
              }
              out.lines(sweeps_text());
            });
  return out.text();
}

Extents outputs_shape(const Stage::Kind& kind, Extents shape, AxisSet reduced) {
  const auto fold_into = [&](int64_t slots, AxisSet axes) {
    for (const int64_t axis : list_of(axes)) shape[axis] = std::exchange(slots, 1);
  };
  std::visit(Overloaded{[](const OneOf<MapStage, ScanStage, WindowStage> auto&) {},
                        [&](const OneOf<FoldStage, CustomStage> auto&) { fold_into(1, reduced); },
                        [&](const ScatterStage& scatter) { fold_into(scatter.group_count, reduced); },
                        [&](const SortStage& sort) {
                          reduced.reset(0);
                          fold_into(slot_count_of(sort.query, element_count(shape.hints(), reduced)), reduced);
                        }},
             kind);
  return shape;
}

Stage reversed_along(Stage stage, AxisSet axes) {
  if (axes.none()) return stage;
  const Extents shape = stage.extents();
  for (Operand& operand : stage.operands) {
    Extent offset = operand.offset();
    Extents strides = operand.strides();
    reverse_axes(shape, axes, offset, strides);
    operand.set_layout(offset, strides);
  }
  return stage;
}

}  // namespace tilefold
