#include "backend/ascend/plan/lowering.h"

#include <algorithm>
#include <map>

#include "backend/ascend/plan/axis_order.h"
#include "backend/ascend/plan/legalize.h"
#include "backend/plan/joined_folds.h"
#include "graph/custom_definition.h"
#include "scalar/promotion.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// The hardware reduction that can stand for the monoid, if there is one.
std::optional<Op> plain_op_of(const Monoid& monoid) {
  const DType dtype = monoid.identity[0].dtype;
  if (monoid.identity.size() != 1 || bytes_of(dtype) != kWordBytes) return std::nullopt;
  // How the hardware's maximum treats NaN is not documented.
  const bool is_integer_extreme = !is_float(dtype) && (monoid.op == Op::Max || monoid.op == Op::Min);
  return monoid.op == Op::Add || is_integer_extreme ? monoid.op : std::nullopt;
}

/// The second word of a 64-bit value: an integer's high half, or what rounding a float to float32 loses.
Value rest_of(Value x) {
  if (!is_float(x.dtype)) return x >> 32;
  const Value rest = x - cast(cast(x, DType::Float32), x.dtype);
  return select(abs(rest) < abs(x), rest, x.like(-0.0));
}

/// Writes the calls of one stage, or of several that share their tiles.
class StageLowering {
 public:
  StageLowering(const Program& program, const Stage& leading, VectorStage::Loop loop, const Platform& platform)
      : platform_(platform),
        result_{.loop = std::move(loop), .name = leading.name, .shape = leading.extents(), .reduced = leading.reduced},
        scalar_values_(scalars_.call(program.scalars, scalars_.params(program.scalars.params))) {}

  void add(const Stage& stage) {
    stage_ = &stage;
    if (stage.has_scan()) return add_scan(stage.scan());
    const bool is_resident = result_.is<ResidentLoop>();
    if (stage.has_folds()) add_folds();
    if (stage.has_folds() && is_resident)
      result_.before.push_back({.kind = VectorCall::Kind::Reduce, .reduction = std::ssize(result_.reductions) - 1});
    add_stores(stage.has_folds() || !is_resident, Area::Root, is_resident ? result_.before : result_.after);
  }

  void add(const CustomRun& run, const CustomStage& call) {
    for (int64_t axis = call.use->batch_rank; call.runs_whole() && axis < call.use->rank(); ++axis)
      result_.reduced.set(axis);
    for (const auto& [stage, layout] : run.members) {
      stage_ = &stage;
      if (const auto* custom = stage.as<CustomStage>()) {
        add_body(*custom);
      } else {
        in_layout(layout, [&] { add_stores(false, Area::Root, result_.before); });
      }
    }
  }

  VectorStage finish() && {
    count(Area::Work) = work_.size();
    count(Area::PostWork) = post_work_.size();
    const bool is_ordered = std::ranges::any_of(result_.reductions, &LegalizedReduction::is_ordered);
    if (result_.is<FoldLoop>() || is_ordered) count(Area::Pair) = count(Area::States);
    if (result_.is<FoldLoop>()) result_.is_sequential = is_ordered;
    result_.scalars = scalars_.finish(scalar_words_);
    std::vector<VectorOperand> of_elements;
    std::vector<VectorOperand> of_outputs;
    for (const VectorOperand& x : result_.operands) (x.place.area <= Area::Out ? of_elements : of_outputs).push_back(x);
    result_.operands = concat(std::move(of_elements), of_outputs);
    if (!face_forwards(result_)) refuse({Feature::BackwardViews});
    if (!result_.is<CustomLoop>()) order_axes(result_, is_ordered || result_.is<ScanLoop>());
    return std::move(result_);
  }

 private:
  /// A function under construction, with the place of each of its parameters.
  struct PendingFunction {
    Builder builder;
    bool is_on_outputs = false;
    Places params = {};
  };

  int64_t& count(Area area) { return result_.planes[static_cast<size_t>(area)]; }

  void refuse(const Refusal& what) {
    if (!result_.refusal) result_.refusal = what;
  }

  /// float64 may appear only inside a scanner, whose carry needs more digits than its results have.
  void check_stored(DType dtype) {
    if (dtype == DType::Float64) refuse({Feature::Float64});
  }

  Function lowered(const Function& function, Doubles doubles = Doubles::Refused) {
    Legalized words = legalize(function, doubles);
    if (words.refusal) refuse(*words.refusal);
    return std::move(words.function);
  }

  Place place_of(const Operand& operand, Area area) {
    check_stored(operand.dtype);
    const int64_t unit = operand.is_index() ? 1 : bytes_of(operand.dtype);
    VectorOperand view{operand.buffer, operand.offset() / unit, operand.strides(), {}, layout_};
    for (int64_t axis = 0; axis < view.strides.size(); ++axis) {
      const bool is_still = area >= Area::PostIn && result_.reduced[axis];
      view.strides[axis] = is_still ? 0 : view.strides[axis] / unit;
    }
    for (const VectorOperand& added : result_.operands) {
      if (added.place.area == area && added.buffer == view.buffer && added.offset == view.offset &&
          added.strides == view.strides && added.layout == view.layout)
        return added.place;
    }
    view.place = {area, count(area), operand.is_index() ? DType::UInt32 : operand.dtype};
    count(area) += std::ssize(word_dtypes(view.place.dtype));
    return result_.operands.emplace_back(view).place;
  }

  Value load(PendingFunction& function, const Operand& operand) {
    const auto kept = kept_.find(operand.buffer);
    if (kept == kept_.end()) {
      function.params.push_back(place_of(operand, function.is_on_outputs ? Area::PostIn : Area::In));
    } else if (function.is_on_outputs || kept->second.area == Area::Work || result_.is<CustomLoop>()) {
      function.params.push_back(kept->second);
    } else {
      const auto [spread, is_new] = spread_.emplace(operand.buffer, Place());
      if (is_new) {
        spread->second = work_.take(operand.dtype);
        result_.before.push_back({VectorCall::Kind::Spread, false, {kept->second}, {spread->second}});
      }
      function.params.push_back(spread->second);
    }
    return cast(function.builder.param(function.params.back().dtype), operand.dtype);
  }

  Value scalar(PendingFunction& function, int64_t index) {
    const Value value = scalar_values_[index];
    const DType given = is_half(value.dtype) ? DType::Float32 : value.dtype;
    const std::vector<DType> words = word_dtypes(given);
    const auto [first, is_new] = scalar_planes_.emplace(index, std::ssize(scalar_words_));
    if (is_new) scalar_words_.push_back(cast(value, words[0]));
    if (is_new && words.size() > 1) scalar_words_.push_back(cast(rest_of(value), words[1]));
    for (int64_t i = 0; i < std::ssize(words); ++i)
      function.params.push_back({Area::Scalars, first->second + i, words[i]});
    return cast(function.builder.param(given), value.dtype);
  }

  static Places planes_for(const std::vector<DType>& dtypes, Area area) {
    Places places;
    for (const DType word : word_dtypes(dtypes)) places.push_back({area, std::ssize(places), word});
    return places;
  }

  /// Inlines a sweep's body, and returns the wanted results. It loads only the sources that those need.
  Values evaluated(PendingFunction& function, const Sweep& sweep, const std::vector<int64_t>& wanted,
                   Area states = Area::Root) {
    const Function body = sweep.body.with_results(wanted);
    const std::vector<DType> state_dtypes = stage_->state_dtypes();
    Values arguments;
    for (const auto& [kind, index] : sweep.sources) {
      const DType dtype = body.params[arguments.size()];
      if (!body.reads(std::ssize(arguments))) {
        arguments.push_back(function.builder.constant({dtype, 0}));
      } else if (kind == Source::Kind::State) {
        const Places words =
            slice(planes_for(state_dtypes, states), std::ssize(word_dtypes(slice(state_dtypes, 0, index))),
                  std::ssize(word_dtypes(dtype)));
        function.params = concat(std::move(function.params), words);
        arguments.push_back(function.builder.param(dtype));
      } else {
        arguments.push_back(kind == Source::Kind::Scalar ? scalar(function, index)
                                                         : load(function, stage_->operands[index]));
      }
    }
    return function.builder.call(body, arguments);
  }

  void add_calls(PendingFunction& function, const Values& values, const Places& results, VectorCalls& calls) {
    const Function legal = lowered(function.builder.finish(values));
    calls = concat(std::move(calls), cut_into_calls(legal, function.params, results, platform_,
                                                    function.is_on_outputs ? post_work_ : work_));
  }

  /// Leaves the values in the first planes of the area.
  void add_calls(PendingFunction& function, const Values& values, Area area, VectorCalls& calls) {
    std::vector<DType> dtypes;
    for (const Value& value : values) dtypes.push_back(value.dtype);
    const Places places = planes_for(dtypes, area);
    count(area) = std::max(count(area), std::ssize(places));
    add_calls(function, values, places, calls);
  }

  /// Each element's row-major position among the R axes.
  Value position(PendingFunction& function) {
    Extents strides = result_.shape;
    Extent step = 1;
    for (int64_t axis = result_.shape.size(); axis-- > 0;) {
      strides[axis] = result_.reduced[axis] && result_.shape[axis].hint() > 1 ? step : 0;
      if (result_.reduced[axis]) step *= result_.shape[axis];
    }
    Operand index{Operand::kIndex, DType::Int64};
    index.set_layout(0, strides);
    return load(function, index);
  }

  void add_folds() {
    const Sweep& sweep = stage_->elements;
    std::vector<int64_t> all(sweep.body.results.size());
    std::ranges::generate(all, [next = 0]() mutable { return next++; });
    PendingFunction function;
    const Values values = evaluated(function, sweep, all);
    LegalizedReduction& reduction = result_.reductions.emplace_back(LegalizedReduction{{}, !stage_->is_commutative()});
    const Values states = element_state(stage_->folds(), values, [&] { return position(function); });
    for (const Fold& fold : stage_->folds()) {
      const Reducer& reducer = fold.reducer;
      const Monoid& monoid = reducer.monoid;
      for (const DType dtype : monoid.dtypes()) check_stored(dtype);
      reduction.monoids.push_back(
          {reducer.name, words_of(monoid.identity), lowered(monoid.combine), plain_op_of(monoid)});
    }
    add_calls(function, states, Area::States, result_.before);
    count(Area::Root) = count(Area::States);
  }

  void add_scan(const Scan& scan) {
    const Scanner& scanner = scan.scanner;
    const std::vector<DType> results = scanner.finish.result_dtypes();
    for (const DType dtype : results) check_stored(dtype);
    const auto paired = [&](const Function& function) { return lowered(function, Doubles::Paired); };
    result_.reductions = {{{{scanner.name, words_of(scanner.monoid.identity), paired(scanner.monoid.combine)}}}};
    auto& loop = std::get<ScanLoop>(result_.loop);
    loop = {paired(scanner.advance), paired(scanner.finish), {}, scan.is_exclusive};
    result_.is_sequential = scanner.is_sequential;
    count(Area::Pair) = std::ssize(word_dtypes(results));

    PendingFunction elements;
    add_calls(elements, evaluated(elements, stage_->elements, scan.elements), Area::States, result_.before);
    PendingFunction carry{.is_on_outputs = true};
    add_calls(carry, evaluated(carry, stage_->elements, scan.first_carry), Area::Root, loop.first_carry);
    add_stores(false, Area::Pair, result_.after);
  }

  void add_stores(bool is_on_outputs, Area states, VectorCalls& calls) {
    std::vector<int64_t> wanted;
    wanted.reserve(stage_->outputs.stores.size());
    for (const Store& store : stage_->outputs.stores) wanted.push_back(store.value);
    PendingFunction function{.is_on_outputs = is_on_outputs};
    const Values values = evaluated(function, stage_->outputs, wanted, states);
    Places places;
    for (const Store& store : stage_->outputs.stores) {
      const Operand& operand = stage_->operands[store.operand];
      if (result_.is<CustomLoop>()) {
        places.push_back(place_in_run(operand));
      } else if (result_.is<ResidentLoop>() && operand.is_local) {
        places.push_back(kept_[operand.buffer] = (is_on_outputs ? post_work_ : work_).take(operand.dtype));
      } else {
        places.push_back(place_of(operand, is_on_outputs ? Area::PostOut : Area::Out));
      }
    }
    add_calls(function, values, places, calls);
  }

  template <class Add>
  void in_layout(AxisSet layout, const Add& add) {
    layout_ = static_cast<uint32_t>(layout.to_ulong());
    const size_t first = result_.before.size();
    add();
    for (VectorCall& call : std::span(result_.before).subspan(first)) call.layout = layout_;
  }

  /// The place for a value that a member of a CustomRun writes. A body needs dense arrays, so an element that is not
  /// one word wide goes in Area::Out, whose planes are dense, even if it is never copied out.
  Place place_in_run(const Operand& operand) {
    Place& place = kept_[operand.buffer];
    if (!result_.as<CustomLoop>()->kept.contains(operand.buffer)) return place = place_of(operand, Area::Out);
    check_stored(operand.dtype);
    if (bytes_of(operand.dtype) == kWordBytes) return place = work_.take(operand.dtype);
    place = {Area::Out, count(Area::Out), operand.dtype};
    count(Area::Out) += std::ssize(word_dtypes(operand.dtype));
    return place;
  }

  /// The places of one of a body's arguments: one for an array, and one for each word of a number.
  Places argument_places(const CustomStage& call, int64_t argument) {
    const auto [kind, index] = call.sources[argument];
    const CustomUse::Argument& wanted = call.use->arguments[argument];
    if (argument >= call.use->input_count) return {place_in_run(stage_->operands[index])};
    check_stored(wanted.dtype);
    if (kind == Source::Kind::Operand && wanted.axes.none())
      refuse({Feature::ArraysAsScalars, std::to_string(argument), call.use->op->args.name});
    PendingFunction function;
    kind == Source::Kind::Scalar ? scalar(function, index) : load(function, stage_->operands[index]);
    return function.params;
  }

  void add_body(const CustomStage& call) {
    constexpr size_t kMaxDimensions = 9;
    const CustomUse& use = *call.use;
    const CustomArgs& args = use.op->args;
    if (args.ascend.empty()) refuse({Feature::HostOnlyBodies, args.name, "ascend"});
    if (args.check) refuse({Feature::CheckedBodies, args.name});
    std::vector<Places> arguments;
    for (const CustomUse::Argument& argument : use.arguments) {
      if (argument.axes.count() > kMaxDimensions) refuse({Feature::LongMaps, std::to_string(kMaxDimensions)});
      in_layout(argument.axes, [&] { arguments.push_back(argument_places(call, std::ssize(arguments))); });
    }
    for (const auto& [input, result] : args.in_place) {
      const Places& tied = arguments[use.input_count + result];
      PendingFunction copy{.params = std::exchange(arguments[input], tied)};
      in_layout(use.arguments[input].axes,
                [&] { add_calls(copy, {copy.builder.param(tied[0].dtype)}, tied, result_.before); });
    }
    if (args.sync_slots > 0) result_.before.push_back({.kind = VectorCall::Kind::Zero, .results = arguments.back()});
    VectorCall& body = result_.before.emplace_back(VectorCall{VectorCall::Kind::Body});
    for (const Places& places : arguments) body.params = concat(std::move(body.params), places);
  }

  const Platform& platform_;
  VectorStage result_;
  const Stage* stage_ = nullptr;
  uint32_t layout_ = 0;
  Builder scalars_;
  Values scalar_values_;
  Values scalar_words_;
  std::map<int64_t, int64_t> scalar_planes_;
  PlanePool work_{Area::Work};
  PlanePool post_work_{Area::PostWork};
  // By buffer: where the temporaries are kept, and where per-output ones have been broadcast to every element.
  std::map<int64_t, Place> kept_;
  std::map<int64_t, Place> spread_;
};

/// Whether every temporary fits a word, and is read at the same point of the space at which it was written.
bool keeps_to_its_points(const Kernel& kernel) {
  std::map<int64_t, const Operand*> written;
  for (const auto& stage : kernel.stages) {
    for (const Operand& operand : stage->operands) {
      if (operand.is_output) written.emplace(operand.buffer, &operand);
      const auto writer = written.find(operand.buffer);
      if (writer == written.end() || (operand.is_output && !operand.is_local)) continue;
      if (!operand.is_local || bytes_of(operand.dtype) > 4 || operand.strides() != writer->second->strides() ||
          operand.offset() != writer->second->offset())
        return false;
    }
  }
  return true;
}

}  // namespace

VectorStage vector_stage(const Program& program, const CustomRun& run, const Platform& platform) {
  const Stage& leading = std::ranges::find_if_not(run.members, &Stage::is_map, &CustomRun::Member::stage)->stage;
  const auto& call = std::get<CustomStage>(leading.kind);
  StageLowering lowering(program, leading, CustomLoop{call, run.members.size(), run.kept}, platform);
  lowering.add(run, call);
  return std::move(lowering).finish();
}

VectorStage vector_stage(const Program& program, const Stage& stage, const Platform& platform) {
  using Loop = VectorStage::Loop;
  Loop loop = stage.visit([](const MapStage&) -> Loop { return MapLoop(); },
                          [](const FoldStage&) -> Loop { return FoldLoop(); },
                          [](const ScanStage&) -> Loop { return ScanLoop(); },
                          [&](const OneOf<WindowStage, ScatterStage, CustomStage> auto&) -> Loop {
                            fail<InternalError>("the stage {} is no map, fold or scan", stage.name);
                          });
  StageLowering lowering(program, stage, std::move(loop), platform);
  lowering.add(stage);
  return std::move(lowering).finish();
}

std::optional<VectorStage> resident_stage(const Program& program, const Platform& platform) {
  if (program.kernels.size() != 1) return std::nullopt;
  const Kernel& kernel = program.kernels[0];
  const auto leading = std::ranges::find_if(kernel.stages, &Stage::has_folds);
  if (kernel.stages.size() < 2 || leading == kernel.stages.end() || !keeps_to_its_points(kernel)) return std::nullopt;
  StageLowering lowering(program, **leading, ResidentLoop(), platform);
  for (const auto& stage : kernel.stages) {
    const bool has_its_axes = stage->is_map() || (stage->has_folds() && stage->reduced == (*leading)->reduced);
    if (stage->extents() != (*leading)->extents() || !has_its_axes) return std::nullopt;
    lowering.add(*stage);
  }
  VectorStage resident = std::move(lowering).finish();
  resident.name = kernel.name();
  return resident;
}

}  // namespace tilefold
