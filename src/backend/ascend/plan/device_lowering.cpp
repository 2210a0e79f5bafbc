#include "backend/ascend/plan/device_lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "backend/ascend/plan/device_axes.h"
#include "backend/ascend/plan/legalize.h"
#include "graph/custom_definition.h"
#include "scalar/promotion.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Form = DeviceStage::Form;

std::optional<Op> plain_op_of(const Monoid& monoid) {
  const DType dtype = monoid.identity[0].dtype;
  const bool is_one_word = monoid.identity.size() == 1 && bytes_of(dtype) == 4;
  for (const Op op : {Op::Add, Op::Max, Op::Min}) {
    // What the hardware's maximum makes of a NaN is not documented.
    if (is_float(dtype) && op != Op::Add) break;
    if (is_one_word && monoid.combine.instructions == op_monoid(op, dtype).combine.instructions) return op;
  }
  return std::nullopt;
}

/// What the first word of a 64-bit value leaves out.
Value rest_of(Value x) {
  if (!is_float(x.dtype)) return x >> 32;
  const Value rest = x - cast(cast(x, DType::Float32), x.dtype);
  return select(abs(rest) < abs(x), rest, x.like(-0.0));
}

/// Writes the calls of one stage, or of several that share their tiles.
class StageLowering {
 public:
  StageLowering(const Program& program, const Stage& leading, Form form, const Platform& platform)
      : platform_(platform),
        result_{.form = form, .name = leading.name, .shape = leading.shape, .reduced = leading.reduced},
        scalar_values_(scalars_.call(program.scalars, scalars_.params(program.scalars.params))) {}

  void add(const Stage& stage) {
    stage_ = &stage;
    if (stage.has_scan()) return add_scan(stage.scan());
    const bool is_resident = result_.form == Form::Resident;
    if (stage.has_folds()) add_folds();
    if (stage.has_folds() && is_resident)
      result_.before.push_back({.kind = VectorCall::Kind::Reduce, .reduction = std::ssize(result_.reductions) - 1});
    add_stores(stage.has_folds() || !is_resident, Area::Root, is_resident ? result_.before : result_.after);
  }

  void add(const CustomRun& run, const std::shared_ptr<const CustomStage>& call) {
    result_.custom = std::make_shared<const DeviceCustom>(DeviceCustom{call, run.members.size(), run.kept});
    for (int64_t axis = call->use->batch_rank; call->runs_whole() && axis < call->use->rank(); ++axis)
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

  DeviceStage finish() && {
    count(Area::Work) = work_.size();
    count(Area::PostWork) = post_work_.size();
    const bool is_ordered = std::ranges::any_of(result_.reductions, &WordReduction::is_ordered);
    if (result_.form == Form::Fold || is_ordered) count(Area::Pair) = count(Area::States);
    if (result_.form == Form::Fold) result_.is_sequential = is_ordered;
    result_.scalars = scalars_.finish(scalar_words_);
    std::vector<DeviceOperand> of_elements;
    std::vector<DeviceOperand> of_outputs;
    for (const DeviceOperand& x : result_.operands) (x.place.area <= Area::Out ? of_elements : of_outputs).push_back(x);
    result_.operands = concat(std::move(of_elements), of_outputs);
    if (!face_forwards(result_)) refuse("a view that runs backwards");
    if (!result_.custom) order_axes(result_, is_ordered || result_.scan);
    return std::move(result_);
  }

 private:
  /// A function under construction, with the place of each of its parameters.
  struct Draft {
    Builder builder;
    bool is_on_outputs = false;
    Places params = {};
  };

  int64_t& count(Area area) { return result_.planes[static_cast<size_t>(area)]; }

  void refuse(const std::string& what) {
    if (result_.refusal.empty()) result_.refusal = what;
  }

  /// Only a scanner may hold float64, for the sake of digits that its results do not have.
  void check_stored(DType dtype) {
    if (dtype == DType::Float64) refuse("float64");
  }

  Function lowered(const Function& function, Doubles doubles = Doubles::Refused) {
    InWords words = in_words(function, doubles);
    refuse(words.refusal);
    return std::move(words.function);
  }

  Place place_of(const Operand& operand, Area area) {
    check_stored(operand.dtype);
    const int64_t unit = operand.is_index() ? 1 : bytes_of(operand.dtype);
    DeviceOperand view{operand.buffer, operand.offset_bytes / unit, operand.stride_bytes, {}, layout_};
    for (int64_t axis = 0; axis < view.strides.size(); ++axis) {
      const bool is_still = area >= Area::PostIn && result_.reduced[axis];
      view.strides[axis] = is_still ? 0 : view.strides[axis] / unit;
    }
    for (const DeviceOperand& known : result_.operands) {
      if (known.place.area == area && known.buffer == view.buffer && known.offset == view.offset &&
          known.strides == view.strides && known.layout == view.layout)
        return known.place;
    }
    view.place = {area, count(area), operand.is_index() ? DType::UInt32 : operand.dtype};
    count(area) += std::ssize(word_dtypes(view.place.dtype));
    return result_.operands.emplace_back(view).place;
  }

  Value load(Draft& draft, const Operand& operand) {
    const auto kept = kept_.find(operand.buffer);
    if (kept == kept_.end()) {
      draft.params.push_back(place_of(operand, draft.is_on_outputs ? Area::PostIn : Area::In));
    } else if (draft.is_on_outputs || kept->second.area == Area::Work || result_.custom) {
      draft.params.push_back(kept->second);
    } else {
      const auto [spread, is_new] = spread_.emplace(operand.buffer, Place());
      if (is_new) {
        spread->second = work_.take(operand.dtype);
        result_.before.push_back({VectorCall::Kind::Spread, false, {kept->second}, {spread->second}});
      }
      draft.params.push_back(spread->second);
    }
    return cast(draft.builder.param(draft.params.back().dtype), operand.dtype);
  }

  Value scalar(Draft& draft, int64_t index) {
    const Value value = scalar_values_[index];
    const DType given = is_half(value.dtype) ? DType::Float32 : value.dtype;
    const std::vector<DType> words = word_dtypes(given);
    const auto [first, is_new] = scalar_planes_.emplace(index, std::ssize(scalar_words_));
    if (is_new) scalar_words_.push_back(cast(value, words[0]));
    if (is_new && words.size() > 1) scalar_words_.push_back(cast(rest_of(value), words[1]));
    for (int64_t i = 0; i < std::ssize(words); ++i)
      draft.params.push_back({Area::Scalars, first->second + i, words[i]});
    return cast(draft.builder.param(given), value.dtype);
  }

  static Places planes_for(const std::vector<DType>& dtypes, Area area) {
    Places places;
    for (const DType word : word_dtypes(dtypes)) places.push_back({area, std::ssize(places), word});
    return places;
  }

  /// These results of a sweep's body.
  Values evaluated(Draft& draft, const Sweep& sweep, const std::vector<int64_t>& wanted, Area states = Area::Root) {
    const Function body = sweep.body.with_results(wanted);
    const std::vector<DType> state_dtypes = stage_->state_dtypes();
    Values arguments;
    for (const auto& [kind, index] : sweep.sources) {
      const DType dtype = body.params[arguments.size()];
      if (!body.reads(std::ssize(arguments))) {
        arguments.push_back(draft.builder.constant({dtype, 0}));
      } else if (kind == Source::Kind::State) {
        const Places words =
            slice(planes_for(state_dtypes, states), std::ssize(word_dtypes(slice(state_dtypes, 0, index))),
                  std::ssize(word_dtypes(dtype)));
        draft.params = concat(std::move(draft.params), words);
        arguments.push_back(draft.builder.param(dtype));
      } else {
        arguments.push_back(kind == Source::Kind::Scalar ? scalar(draft, index) : load(draft, stage_->operands[index]));
      }
    }
    return draft.builder.call(body, arguments);
  }

  void add_calls(Draft& draft, const Values& values, const Places& results, VectorCalls& calls) {
    const Function function = lowered(draft.builder.finish(values));
    calls = concat(std::move(calls), cut_into_calls(function, draft.params, results, platform_,
                                                    draft.is_on_outputs ? post_work_ : work_));
  }

  /// Leaves the values in the first planes of the area.
  void add_calls(Draft& draft, const Values& values, Area area, VectorCalls& calls) {
    std::vector<DType> dtypes;
    for (const Value& value : values) dtypes.push_back(value.dtype);
    const Places places = planes_for(dtypes, area);
    count(area) = std::max(count(area), std::ssize(places));
    add_calls(draft, values, places, calls);
  }

  /// Each element's row-major position among the R axes.
  Value position(Draft& draft) {
    Operand index{Operand::kIndex, DType::Int64, false, 0, result_.shape};
    for (int64_t axis = result_.shape.size(), step = 1; axis-- > 0;) {
      index.stride_bytes[axis] = result_.reduced[axis] && result_.shape[axis] > 1 ? step : 0;
      if (result_.reduced[axis]) step *= result_.shape[axis];
    }
    return load(draft, index);
  }

  void add_folds() {
    const Sweep& sweep = stage_->elements;
    std::vector<int64_t> all(sweep.body.results.size());
    std::ranges::generate(all, [next = 0]() mutable { return next++; });
    Draft draft;
    const Values values = evaluated(draft, sweep, all);
    WordReduction& reduction = result_.reductions.emplace_back(WordReduction{{}, !stage_->is_commutative()});
    Values states;
    for (const auto& [reducer, elements, mask] : stage_->folds()) {
      Values arguments;
      for (const int64_t element : elements) arguments.push_back(values[element]);
      arguments.push_back(reducer.reads_position() ? position(draft) : draft.builder.constant({DType::Int64, 0}));
      const Values state = draft.builder.call(reducer.single, arguments);
      const Monoid& monoid = reducer.monoid;
      for (size_t i = 0; i < state.size(); ++i) {
        check_stored(state[i].dtype);
        states.push_back(mask ? select(values[*mask], state[i], draft.builder.constant(monoid.identity[i])) : state[i]);
      }
      reduction.monoids.push_back(
          {reducer.name, words_of(monoid.identity), lowered(monoid.combine), plain_op_of(monoid)});
    }
    add_calls(draft, states, Area::States, result_.before);
    count(Area::Root) = count(Area::States);
  }

  void add_scan(const Scan& scan) {
    const Scanner& scanner = scan.scanner;
    const std::vector<DType> results = scanner.finish.result_dtypes();
    for (const DType dtype : results) check_stored(dtype);
    const auto paired = [&](const Function& function) { return lowered(function, Doubles::Paired); };
    result_.reductions = {{{{scanner.name, words_of(scanner.monoid.identity), paired(scanner.monoid.combine)}}}};
    result_.scan = {paired(scanner.advance), paired(scanner.finish), scan.is_exclusive};
    result_.is_sequential = scanner.is_sequential;
    count(Area::Pair) = std::ssize(word_dtypes(results));

    Draft elements;
    add_calls(elements, evaluated(elements, stage_->elements, scan.elements), Area::States, result_.before);
    Draft carry{.is_on_outputs = true};
    add_calls(carry, evaluated(carry, stage_->elements, scan.first_carry), Area::Root, result_.begin);
    add_stores(false, Area::Pair, result_.after);
  }

  void add_stores(bool is_on_outputs, Area states, VectorCalls& calls) {
    std::vector<int64_t> wanted;
    wanted.reserve(stage_->outputs.stores.size());
    for (const Store& store : stage_->outputs.stores) wanted.push_back(store.value);
    Draft draft{.is_on_outputs = is_on_outputs};
    const Values values = evaluated(draft, stage_->outputs, wanted, states);
    Places places;
    for (const Store& store : stage_->outputs.stores) {
      const Operand& operand = stage_->operands[store.operand];
      if (result_.custom) {
        places.push_back(place_in_run(operand));
      } else if (result_.form == Form::Resident && operand.is_local) {
        places.push_back(kept_[operand.buffer] = (is_on_outputs ? post_work_ : work_).take(operand.dtype));
      } else {
        places.push_back(place_of(operand, is_on_outputs ? Area::PostOut : Area::Out));
      }
    }
    add_calls(draft, values, places, calls);
  }

  template <class Add>
  void in_layout(AxisSet layout, const Add& add) {
    layout_ = static_cast<uint32_t>(layout.to_ulong());
    const size_t first = result_.before.size();
    add();
    for (VectorCall& call : std::span(result_.before).subspan(first)) call.layout = layout_;
  }

  /// For what a member of a CustomRun writes. A body takes its arrays densely, as the planes of copies hold them.
  Place place_in_run(const Operand& operand) {
    Place& place = kept_[operand.buffer];
    if (!result_.custom->kept.contains(operand.buffer)) return place = place_of(operand, Area::Out);
    check_stored(operand.dtype);
    if (bytes_of(operand.dtype) == kWordBytes) return place = work_.take(operand.dtype);
    place = {Area::Out, count(Area::Out), operand.dtype};
    count(Area::Out) += std::ssize(word_dtypes(operand.dtype));
    return place;
  }

  /// A number has a place for each of its words.
  Places argument_places(const CustomStage& call, int64_t argument) {
    const auto [kind, index] = call.sources[argument];
    const CustomUse::Argument& wanted = call.use->arguments[argument];
    if (argument >= call.use->input_count) return {place_in_run(stage_->operands[index])};
    check_stored(wanted.dtype);
    if (kind == Source::Kind::Operand && wanted.axes.none())
      refuse(fmt::format("an array as the scalar input {} of {}; pass a number", argument, call.use->op->args.name));
    Draft draft;
    kind == Source::Kind::Scalar ? scalar(draft, index) : load(draft, stage_->operands[index]);
    return draft.params;
  }

  void add_body(const CustomStage& call) {
    constexpr size_t kMaxDimensions = 9;
    const CustomUse& use = *call.use;
    const CustomArgs& args = use.op->args;
    if (args.ascend.empty()) refuse(args.name + ", which was given no source as ascend");
    if (args.check) refuse(fmt::format("checking {}; check its body on the host", args.name));
    std::vector<Places> arguments;
    for (const CustomUse::Argument& argument : use.arguments) {
      if (argument.axes.count() > kMaxDimensions) refuse(fmt::format("a map of more than {} letters", kMaxDimensions));
      in_layout(argument.axes, [&] { arguments.push_back(argument_places(call, std::ssize(arguments))); });
    }
    for (const auto& [input, result] : args.in_place) {
      const Places& tied = arguments[use.input_count + result];
      Draft copy{.params = std::exchange(arguments[input], tied)};
      in_layout(use.arguments[input].axes,
                [&] { add_calls(copy, {copy.builder.param(tied[0].dtype)}, tied, result_.before); });
    }
    if (args.sync_slots > 0) result_.before.push_back({.kind = VectorCall::Kind::Zero, .results = arguments.back()});
    VectorCall& body = result_.before.emplace_back(VectorCall{VectorCall::Kind::Body});
    for (const Places& places : arguments) body.params = concat(std::move(body.params), places);
  }

  const Platform& platform_;
  DeviceStage result_;
  const Stage* stage_ = nullptr;
  uint32_t layout_ = 0;
  Builder scalars_;
  Values scalar_values_;
  Values scalar_words_;
  std::map<int64_t, int64_t> scalar_planes_;
  PlanePool work_{Area::Work};
  PlanePool post_work_{Area::PostWork};
  // By buffer: the temporaries of a resident stage, and those of outputs as each element sees them.
  std::map<int64_t, Place> kept_;
  std::map<int64_t, Place> spread_;
};

/// Whether every temporary is a word, which is read at the very point where it was written.
bool keeps_to_its_points(const Kernel& kernel) {
  std::map<int64_t, const Operand*> written;
  for (const auto& stage : kernel.stages) {
    for (const Operand& operand : stage->operands) {
      if (operand.is_output) written.emplace(operand.buffer, &operand);
      const auto writer = written.find(operand.buffer);
      if (writer == written.end() || (operand.is_output && !operand.is_local)) continue;
      if (!operand.is_local || bytes_of(operand.dtype) > 4 || operand.stride_bytes != writer->second->stride_bytes ||
          operand.offset_bytes != writer->second->offset_bytes)
        return false;
    }
  }
  return true;
}

}  // namespace

DeviceStage device_stage(const Program& program, const CustomRun& run, const Platform& platform) {
  const Stage& leading = std::ranges::find_if_not(run.members, &Stage::is_map, &CustomRun::Member::stage)->stage;
  StageLowering lowering(program, leading, Form::Custom, platform);
  lowering.add(run, std::make_shared<const CustomStage>(*leading.as<CustomStage>()));
  return std::move(lowering).finish();
}

DeviceStage device_stage(const Program& program, const Stage& stage, const Platform& platform) {
  const Form swept = stage.has_scan() ? Form::Scan : Form::Fold;
  StageLowering lowering(program, stage, stage.is_map() ? Form::Map : swept, platform);
  lowering.add(stage);
  return std::move(lowering).finish();
}

std::optional<DeviceStage> resident_stage(const Program& program, const Platform& platform) {
  if (program.kernels.size() != 1) return std::nullopt;
  const Kernel& kernel = program.kernels[0];
  const auto leading = std::ranges::find_if(kernel.stages, &Stage::has_folds);
  if (kernel.stages.size() < 2 || leading == kernel.stages.end() || !keeps_to_its_points(kernel)) return std::nullopt;
  StageLowering lowering(program, **leading, Form::Resident, platform);
  for (const auto& stage : kernel.stages) {
    const bool has_its_axes = stage->is_map() || (stage->has_folds() && stage->reduced == (*leading)->reduced);
    if (stage->shape != (*leading)->shape || !has_its_axes) return std::nullopt;
    lowering.add(*stage);
  }
  DeviceStage resident = std::move(lowering).finish();
  resident.name = kernel.name();
  return resident;
}

}  // namespace tilefold
