#include "backend/ascend/plan/lowering.h"

#include <algorithm>
#include <map>

#include "backend/ascend/plan/axis_order.h"
#include "backend/ascend/plan/legalize.h"
#include "backend/ascend/plan/places.h"
#include "backend/ascend/plan/subnormals.h"
#include "backend/ascend/plan/tensor_calls.h"
#include "backend/ascend/plan/tensor_operations.h"
#include "backend/ascend/plan/tensor_planes.h"
#include "backend/plan/joined_folds.h"
#include "backend/plan/plain_form.h"
#include "graph/custom_definition.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// One vector function folds up to this many words of state, each of which takes two registers.
constexpr int64_t kMaxStateWords = 8;

/// The hardware reduction that can stand for the monoid, if there is one.
std::optional<Op> plain_op_of(const Monoid& monoid) {
  if (monoid.identity.size() != 1 || bytes_of(monoid.identity[0].dtype) != kWordBytes) return std::nullopt;
  return monoid.op == Op::Add || monoid.op == Op::Max || monoid.op == Op::Min ? monoid.op : std::nullopt;
}

/// A float32 subnormal is 2^100 times smaller than any float16, so an operator on those alone need not keep any.
Subnormals subnormals_for(const Program& program, const Platform& platform) {
  if (!platform.has_registers) return Subnormals::InHardware;
  const auto is_wide_float = [](const Buffer& x) {
    return x.kind != Buffer::Kind::Temporary && is_float(x.spec.dtype) && x.spec.dtype != DType::Float16;
  };
  return std::ranges::any_of(program.buffers, is_wide_float) ? Subnormals::Kept : Subnormals::Flushed;
}

/// The map's operand that a matrix unit has written, if it has one.
const Operand* product_read_by(const Program& program, const Stage& map) {
  for (const Kernel& kernel : program.kernels) {
    const Stage& writer = *kernel.stages[0];
    const auto found =
        std::ranges::find(map.operands, writer.operands.empty() ? 0 : writer.operands.back().buffer, &Operand::buffer);
    if (writer.is_matrix_product() && found != map.operands.end()) return &*found;
  }
  return nullptr;
}

/// A map has no R axes of its own. It takes some for its rows, so that a row's scalar and a weight are broadcast from
/// registers: those of a reduction over the same space, or else the last axes that such an operand tells from the rest.
/// After a product it takes at least that product's columns, so that its chunks are whole rows, which a Cube can feed.
AxisSet row_axes_of(const Program& program, const Stage& map) {
  const Operand* const product = product_read_by(program, map);
  bool has_other_sweeps = false;
  for (const Kernel& kernel : program.kernels) {
    for (const auto& stage : kernel.stages) {
      if (stage->is_map() || stage->is<CustomStage>() || stage->is_matrix_product()) continue;
      if (stage->extents() == map.extents()) return stage->reduced;
      has_other_sweeps = true;
    }
  }
  if (has_other_sweeps && product == nullptr) return {};
  const int64_t rank = map.shape.size();
  for (const Operand& operand : map.operands) {
    AxisSet rows;
    const auto is_still = [&](int64_t axis) { return operand.stride(axis) == 0; };
    for (int64_t axis = rank - 1; axis >= 0 && is_still(axis) == is_still(rank - 1); --axis) rows.set(axis);
    if (std::cmp_less(rows.count(), rank) && !operand.is_index()) return rows;
  }
  AxisSet columns;
  for (int64_t axis = 0; product != nullptr && axis < rank; ++axis)
    columns[axis] = product->stride(axis) == bytes_of(product->dtype);
  return columns;
}

/// Whether the function gives its first parameter, in whatever dtype, and otherwise only zeros.
bool only_converts(const Function& function) {
  return std::ranges::all_of(function.instructions,
                             [](const Instruction& x) {
                               return (x.op == Op::Param && x.immediate == 0) || x.op == Op::Cast ||
                                      (x.op == Op::Constant && Number{x.dtype, x.immediate}.as_double() == 0);
                             }) &&
         std::ranges::count(function.instructions, Op::Cast, &Instruction::op) <= 1;
}

bool is_plain_sum(const Stage& stage) {
  const Scan& scan = stage.scan();
  const auto is_constant = [&](int64_t value) { return !stage.elements.body.with_results({value}).reads(0); };
  return scan.scanner.monoid.op == Op::Add && scan.scanner.monoid.dtypes() == std::vector{DType::Float32} &&
         stage.operands.size() == 2 && is_float(stage.operands[0].dtype) &&
         stage.operands[0].dtype == stage.operands[1].dtype && stage.elements.sources == std::vector{Source()} &&
         stage.outputs.sources == std::vector{Source{Source::Kind::State}} && only_converts(stage.elements.body) &&
         only_converts(stage.outputs.body) && !is_constant(scan.elements[0]) &&
         std::ranges::all_of(scan.first_carry, is_constant);
}

/// Fusion may have left a product with further stores, or with a factor that is no array.
bool suits_the_cube(const Stage& stage) {
  return stage.is_matrix_product() && stage.operands.size() == 3 && stage.outputs.stores.size() == 1 &&
         std::ranges::none_of(stage.operands, &Operand::is_index) && stage.elements.sources.size() == 2 &&
         stage.operands[0].dtype == stage.operands[1].dtype && is_float(stage.operands[0].dtype);
}

/// Merging the moments of single elements takes a division for each. A tile is in local memory, so it is cheaper to
/// take it as one leaf: sum it, and then sum the deviations from that mean.
bool takes_two_passes(const Reducer& reducer) {
  return reducer.passes.size() == 2 && reducer.monoid.combine == moments_monoid(DType::Float32).combine;
}

struct TwoPassFold {
  const Fold& fold;
  std::vector<Places> state;
  Places carried = {};
};

/// Writes the calls of one stage, or of several that share their tiles.
class StageLowering {
 public:
  StageLowering(const Program& program, const Stage& leading, VectorStage::Loop loop, Platform platform)
      : platform_(std::move(platform)),
        subnormals_(subnormals_for(program, platform_)),
        result_{.loop = std::move(loop), .name = leading.name, .shape = leading.extents(), .reduced = leading.reduced},
        places_(program, result_) {
    if (result_.is<MapLoop>()) result_.reduced = row_axes_of(program, leading);
    keeps_rows_ = !result_.is<MapLoop>() || product_read_by(program, leading) != nullptr;
    // The limit on a chain is a rule of the reduction templates, which make one pass over a tile. Elsewhere only the
    // registers limit one.
    revisits_tiles_ =
        result_.is<ResidentLoop>() ||
        (result_.is<FoldLoop>() && std::ranges::any_of(leading.folds(), takes_two_passes, &Fold::reducer));
    if (!result_.is<FoldLoop>() || revisits_tiles_) platform_.max_chain = 0;
  }

  void add(const Stage& stage, std::optional<int64_t> sureness = {}) {
    stage_ = &stage;
    if (result_.is<ProductLoop>()) return add_product();
    if (stage.has_scan()) return add_scan(stage.scan());
    // A map's step stays open, so that the next reduction folds its values while they are in registers.
    if (stage.is_map()) return add_stores(open_step(), {});
    const std::vector<Places> states = add_folds();
    PendingStep epilogue(Level::Outputs);
    add_stores(epilogue, states);
    Places flags;
    if (sureness) {
      flags = {places_.work(Level::Outputs).take(DType::Float32, "isSure")};
      epilogue.write(flags, cast(evaluated(epilogue, stage.outputs, {*sureness}, states)[0], DType::Float32));
    }
    add_calls(epilogue, result_.is<ResidentLoop>() ? result_.before : result_.after);
    if (sureness)
      result_.before.push_back(
          {.kind = VectorCall::Kind::Check, .params = flags, .tensor_calls = {{.spare_planes = 1}}});
  }

  /// Call it before the stages of the scaled form are added. The two share the planes of their arrays.
  void add_plain_form(const Program& plain, const Program& scaled) {
    std::vector<PlainStage> stages;
    for (const auto& stage : plain.kernels[0].stages) {
      const std::optional<PlainStage> adapted = plain_stage_of(stage, plain, scaled, ScaledScope::Moments);
      if (!adapted) return;
      stages.push_back(*adapted);
    }
    places_.name_temporaries_of(plain);
    for (const auto& [stage, sureness] : stages) add(*stage, sureness);
    close_step();
    std::get<ResidentLoop>(result_.loop).plain = std::exchange(result_.before, {});
    kept_.clear();
    std::erase_if(widened_, [](const auto& entry) { return entry.first.first == Area::In; });
    places_.name_temporaries_of(scaled);
  }

  void add(const CustomRun& run, const CustomStage& call) {
    for (int64_t axis = call.use->batch_rank; call.runs_whole() && axis < call.use->rank(); ++axis)
      result_.reduced.set(axis);
    for (const auto& [stage, layout] : run.members) {
      stage_ = &stage;
      if (const auto* custom = stage.as<CustomStage>()) {
        add_body(*custom);
      } else {
        in_layout(layout, [&] { add_stores(open_step(), {}); });
      }
    }
  }

  VectorStage finish() && {
    close_step();
    places_.finish();
    if (!keeps_rows_ && result_.bytes_in(Area::Shared) + result_.bytes_in(Area::PostIn) == 0) result_.reduced.reset();
    if (!face_forwards(result_)) refuse({Feature::BackwardViews});
    // The stretches of a reversed scan are folded forwards, which only a commutative monoid allows.
    if (auto* scan = std::get_if<ScanLoop>(&result_.loop); scan != nullptr && scan->is_reversed && is_ordered_) {
      scan->total.clear();
      result_.reduction = {};
    }
    if (!platform_.has_registers) assign_planes(result_);
    if (!result_.is<CustomLoop>()) order_axes(result_, is_ordered_ || result_.is<ScanLoop>());
    return std::move(result_);
  }

 private:
  void refuse(const Refusal& what) {
    if (!result_.refusal) result_.refusal = what;
  }

  /// float64 may appear only inside a scanner, whose carry needs more digits than its results have.
  void check_stored(DType dtype) {
    if (dtype == DType::Float64) refuse({Feature::Float64});
  }

  Function lowered(const Function& function, Doubles doubles = Doubles::Refused) {
    const Legalized words = legalize(function, doubles);
    if (words.refusal) refuse(*words.refusal);
    const Function guarded = with_subnormals(words.function, subnormals_);
    return platform_.has_registers ? guarded : in_tensor_operations(guarded);
  }

  LegalizedMonoid lowered(std::string_view name, Monoid monoid, Doubles doubles = Doubles::Refused) {
    // A maximum that may pass over a NaN may as well keep it, which takes one instruction here.
    if (const DType dtype = monoid.identity[0].dtype; is_float(dtype) && monoid.combine == larger_monoid(dtype).combine)
      monoid = op_monoid(Op::Max, dtype);
    return {identifier_for(name), words_of(monoid.identity), lowered(monoid.combine, doubles), plain_op_of(monoid)};
  }

  Place place_of(const Operand& operand, Area area) {
    check_stored(operand.dtype);
    return places_.of_array(operand, area, layout_);
  }

  Place source_of(const Operand& operand, Level level) {
    if (const auto kept = kept_.find(operand.buffer); kept != kept_.end()) return kept->second;
    if (level == Level::Outputs) return place_of(operand, Area::PostIn);
    const bool walks_outputs = !result_.is<ScanLoop>() && !result_.is<CustomLoop>();
    const Place place = place_of(operand, walks_outputs ? places_.area_for_elements(operand) : Area::In);
    // In registers, a tile's own halves are widened as they are loaded, at each pass.
    const bool is_reused = place.area == Area::Shared
                               ? result_.is<ResidentLoop>()
                               : place.area == Area::In && revisits_tiles_ && !platform_.has_registers;
    return is_half(place.dtype) && is_reused ? widened(place) : place;
  }

  /// A float32 copy of an array of halves, which saves a cast for each row or each pass that uses it.
  Place widened(const Place& halves) {
    const auto [wide, is_new] = widened_.emplace(std::pair(halves.area, halves.plane), Place());
    if (!is_new) return wide->second;
    const Level level = level_of(halves.area);
    wide->second = places_.work(level).take(DType::Float32, halves.name);
    wide->second.buffer = halves.buffer;
    PendingStep step(level);
    step.write({wide->second}, cast(step.read(halves), DType::Float32));
    add_calls(step, level == Level::Shared ? std::get<ResidentLoop>(result_.loop).on_shared : result_.before);
    return wide->second;
  }

  /// Inlines a sweep's body, and returns the wanted results. It loads only the sources that those need. `states` has
  /// the words of each scalar of the stage's state.
  Values evaluated(PendingStep& step, const Sweep& sweep, const std::vector<int64_t>& wanted,
                   const std::vector<Places>& states = {}) {
    const Function body = sweep.body.with_results(wanted);
    Builder& builder = step.builder();
    // Where a float32 stands for a half, it takes the place of the cast that widens that half.
    std::map<int, Value> replaced;
    Values arguments;
    for (int64_t i = 0; i < std::ssize(body.params); ++i) {
      const DType dtype = body.params[i];
      const Value held = body.reads(i) ? read(step, sweep.sources[i], dtype, states) : builder.constant({dtype, 0});
      arguments.push_back(cast(held, dtype));
      for (int at = 0; held.dtype == DType::Float32 && at < std::ssize(body.instructions); ++at) {
        const Instruction& instruction = body.instructions[at];
        const Instruction& operand = body.instructions[instruction.slots[0]];
        if (instruction.op == Op::Cast && instruction.dtype == held.dtype && operand.op == Op::Param &&
            std::cmp_equal(operand.immediate, i))
          replaced[at] = held;
      }
    }
    return results_among(builder.replay(body, arguments, replaced), body);
  }

  Value read(PendingStep& step, const Source& source, DType dtype, const std::vector<Places>& states) {
    if (source.kind == Source::Kind::State) return step.read(states[source.index], dtype);
    if (source.kind == Source::Kind::Operand) return step.read(source_of(stage_->operands[source.index], step.level()));
    const auto [words, given] = places_.of_scalar(source.index);
    return step.read(words, given);
  }

  void add_calls(const PendingStep& step, VectorCalls& calls, LegalizedReduction reduction = {}) {
    if (!step.has_results()) return;
    // A normalisation's bits are its own anyway, whereas a plain formula is to round as NumPy does.
    // Without registers a multiply-add saves nothing, since it takes no scalar and no broadcast.
    VectorCall whole = step.finish(/*contracts=*/result_.is<ResidentLoop>() && step.level() == Level::Elements &&
                                   platform_.has_registers);
    whole.body = lowered(whole.body);
    whole.reduction = std::move(reduction);
    if (platform_.has_registers) {
      calls = concat(std::move(calls), cut_into_calls(whole, platform_, places_.work(step.level())));
    } else {
      whole.tensor_calls = tensor_calls_of(whole, places_.pools());
      calls.push_back(std::move(whole));
    }
  }

  PendingStep& open_step() { return open_ ? *open_ : open_.emplace(Level::Elements); }

  void close_step() {
    if (open_) add_calls(*open_, result_.before, together_);
    open_.reset();
    together_.monoids.clear();
  }

  /// Writes the values to the area's next planes, and gives those.
  std::vector<Places> write_to(Area area, PendingStep& step, const Values& values, const std::string& name) {
    std::vector<Places> places;
    for (const Value& value : values)
      step.write(places.emplace_back(places_.next(area, value.dtype, places_.new_name(name))), value);
    return places;
  }

  /// Each element's row-major position among the R axes.
  Value position(PendingStep& step) {
    Extents strides = result_.shape;
    Extent stride = 1;
    for (int64_t axis = result_.shape.size(); axis-- > 0;) {
      strides[axis] = result_.reduced[axis] && result_.shape[axis].hint() > 1 ? stride : 0;
      if (result_.reduced[axis]) stride *= result_.shape[axis];
    }
    Operand index{Operand::kIndex, DType::Int64};
    index.set_layout(0, strides);
    return cast(step.read(place_of(index, Area::In)), DType::Int64);
  }

  /// Gives the words of each scalar of the folds' states.
  std::vector<Places> add_folds() {
    const bool is_ordered = !stage_->is_commutative();
    is_ordered_ = is_ordered_ || is_ordered;
    together_.is_ordered = is_ordered;
    std::vector<Places> states;
    std::vector<TwoPassFold> two_pass;
    for (const Fold& fold : stage_->folds()) {
      for (const DType dtype : fold.reducer.monoid.dtypes()) check_stored(dtype);
      const LegalizedMonoid monoid = lowered(fold.reducer.name, fold.reducer.monoid);
      std::vector<Places> own;
      for (const DType dtype : fold.reducer.monoid.dtypes())
        own.push_back(places_.next(Area::Root, dtype, places_.new_name(monoid.name)));
      if (takes_two_passes(fold.reducer)) {
        two_pass.push_back({fold, own});
      } else {
        fold_into(own, monoid, [&](PendingStep& step) {
          return element_state({fold}, elements_in(step), [&] { return position(step); });
        });
      }
      states = concat(std::move(states), own);
      if (result_.is<FoldLoop>()) result_.reduction.monoids.push_back(monoid);
    }
    for (size_t pass = 0; pass < 2 && !two_pass.empty(); ++pass) add_pass(two_pass, pass);
    close_step();
    return states;
  }

  Values elements_in(PendingStep& step) {
    std::vector<int64_t> all(stage_->elements.body.results.size());
    std::ranges::generate(all, [next = 0]() mutable { return next++; });
    return evaluated(step, stage_->elements, all);
  }

  /// Adds a fold to the open step, or to a new one if that has no registers left.
  template <class State>
  void fold_into(const std::vector<Places>& places, const LegalizedMonoid& monoid, const State& state_in) {
    if (!together_.monoids.empty() && together_.planes() + std::ssize(monoid.identity) > kMaxStateWords) close_step();
    const Values state = state_in(open_step());
    for (size_t i = 0; i < state.size(); ++i) open_step().write(places[i], state[i], monoid.name);
    together_.monoids.push_back(monoid);
  }

  /// Each pass adds up a few sums for each output, and then turns those into what the next pass or the tile hands on.
  void add_pass(std::vector<TwoPassFold>& folds, size_t index) {
    const LegalizedMonoid sum = lowered("sum", op_monoid(Op::Add, DType::Float32));
    PlanePool& pool = places_.work(Level::Outputs);
    const auto summed = [&](const std::string& name, const auto& term_in) {
      Place place = pool.take(DType::Float32, places_.new_name(name));
      fold_into({{place}}, sum, [&](PendingStep& step) { return Values{term_in(step)}; });
      return place;
    };
    const auto one = [](PendingStep& step) { return step.builder().constant(Number::from_double(DType::Float32, 1)); };
    const auto counts = [&](const TwoPassFold& each) { return each.fold.reducer.passes[index].finish.reads(2); };
    const std::optional<Place> count =
        std::ranges::any_of(folds, counts) ? std::optional(summed("count", one)) : std::nullopt;
    PendingStep after(Level::Outputs);
    const auto zero = [](PendingStep& step, DType dtype) { return step.builder().constant({dtype, 0}); };
    for (auto& [fold, state, carried] : folds) {
      const LeafPass& pass = fold.reducer.passes[index];
      const auto terms_in = [&, &fold = fold, &carried = carried](PendingStep& step) {
        const Values results = elements_in(step);
        Values arguments = concat(elements_of(fold, results), Values{zero(step, DType::Int32)});
        for (const Place& place : carried)
          arguments.push_back(pass.lift.reads(std::ssize(arguments)) ? step.read(place) : zero(step, place.dtype));
        return masked_state(fold, results, step.builder().call(pass.lift, arguments), pass.monoid);
      };
      Values arguments = {zero(after, DType::Int64), zero(after, DType::Int64),
                          count ? cast(after.read(*count), DType::Int32) : zero(after, DType::Int32)};
      for (const Place& place : carried) arguments.push_back(after.read(place));
      for (size_t i = 0; i < pass.monoid.identity.size(); ++i)
        arguments.push_back(after.read(summed("sum", [&](PendingStep& step) { return terms_in(step)[i]; })));
      const Values results = after.builder().call(pass.finish, arguments);
      carried.clear();
      for (size_t i = 0; i < results.size(); ++i)
        after.write(index == 0 ? Places{carried.emplace_back(pool.take(results[i].dtype, places_.new_name("carried")))}
                               : state[i],
                    results[i]);
    }
    close_step();
    add_calls(after, result_.before);
  }

  void add_product() {
    // Each has a layout of its own, so that equal factors stay two operands.
    for (const Operand& operand : stage_->operands) {
      place_of(operand, operand.is_output ? Area::PostOut : Area::In);
      ++layout_;
    }
  }

  void add_scan(const Scan& scan) {
    const Scanner& scanner = scan.scanner;
    for (const DType dtype : scanner.finish.result_dtypes()) check_stored(dtype);
    auto& loop = std::get<ScanLoop>(result_.loop);
    loop = {lowered(scanner.name, scanner.monoid, Doubles::Paired),
            lowered(scanner.advance, Doubles::Paired),
            lowered(scanner.finish, Doubles::Paired),
            {},
            {},
            scan.is_exclusive};
    loop.is_plain_sum = is_plain_sum(*stage_);
    if (!scanner.long_combine) loop.longest_interval = scanner.longest_interval;
    result_.is_sequential = scanner.is_sequential;
    is_ordered_ = !scanner.monoid.is_commutative;

    write_to(Area::States, open_step(), evaluated(open_step(), stage_->elements, scan.elements), "element");
    close_step();
    PendingStep carry(Level::Outputs);
    write_to(Area::Root, carry, evaluated(carry, stage_->elements, scan.first_carry), "carry");
    add_calls(carry, loop.first_carry);
    // The total of a long stretch must not overflow where the running results do not.
    const bool has_safe_totals = scanner.longest_interval == Scanner().longest_interval && !scanner.long_combine;
    if (!scanner.is_sequential && has_safe_totals) add_total(scan, loop);

    std::vector<Places> prefixes;
    for (const DType dtype : scanner.finish.result_dtypes())
      prefixes.push_back(places_.next(Area::Prefixes, dtype, "prefix"));
    PendingStep epilogue(Level::Elements);
    add_stores(epilogue, prefixes);
    add_calls(epilogue, result_.after);
  }

  void add_total(const Scan& scan, ScanLoop& loop) {
    result_.reduction = {{loop.monoid}, is_ordered_};
    PendingStep step(Level::Elements);
    int64_t plane = 0;
    for (const Value& value : evaluated(step, stage_->elements, scan.elements)) {
      Places words;
      for (const DType word : word_dtypes(value.dtype))
        words.push_back({Area::Root, std::exchange(plane, plane + kWordBytes), word, "total"});
      step.write(words, value, loop.monoid.name);
    }
    add_calls(step, loop.total, result_.reduction);
  }

  void add_stores(PendingStep& step, const std::vector<Places>& states) {
    const Sweep& sweep = stage_->outputs;
    for (const Store& store : sweep.stores) {
      const Operand& operand = stage_->operands[store.operand];
      const bool is_kept = result_.is<ResidentLoop>() && operand.is_local;
      const Instruction& stored = sweep.body.instructions[sweep.body.results[store.value]];
      if (is_kept && stored.op == Op::Param && sweep.sources[stored.immediate].kind == Source::Kind::State) {
        kept_[operand.buffer] = states[sweep.sources[stored.immediate].index][0];
        continue;
      }
      const Value value = evaluated(step, sweep, {store.value}, states)[0];
      if (result_.is<CustomLoop>()) {
        step.write({place_in_run(operand)}, value);
      } else if (is_kept) {
        step.write({keep(operand, step.level())}, value);
      } else {
        step.write({place_of(operand, step.level() == Level::Outputs ? Area::PostOut : Area::Out)}, value);
      }
    }
  }

  Place keep(const Operand& operand, Level level) {
    return kept_[operand.buffer] = places_.work(level).take(operand.dtype, places_.name_of_temporary(operand.buffer));
  }

  template <class Add>
  void in_layout(AxisSet layout, const Add& add) {
    layout_ = static_cast<uint32_t>(layout.to_ulong());
    const size_t first = result_.before.size();
    add();
    close_step();
    for (VectorCall& call : std::span(result_.before).subspan(first)) call.layout = layout_;
  }

  /// The place for a value that a member of a CustomRun writes. A body needs dense arrays, so an element that is not
  /// one word wide goes in Area::Out, whose planes are dense, even if it is never copied out.
  Place place_in_run(const Operand& operand) {
    if (!result_.as<CustomLoop>()->kept.contains(operand.buffer))
      return kept_[operand.buffer] = place_of(operand, Area::Out);
    check_stored(operand.dtype);
    if (bytes_of(operand.dtype) == kWordBytes) return keep(operand, Level::Elements);
    Place place = places_.next(Area::Out, operand.dtype, places_.name_of_temporary(operand.buffer))[0];
    place.dtype = operand.dtype;
    return kept_[operand.buffer] = place;
  }

  /// The places of one of a body's arguments: one for an array, and one for each word of a number.
  Places argument_places(const CustomStage& call, int64_t argument) {
    const auto [kind, index] = call.sources[argument];
    const CustomUse::Argument& wanted = call.use->arguments[argument];
    if (argument >= call.use->input_count) return {place_in_run(stage_->operands[index])};
    check_stored(wanted.dtype);
    if (kind == Source::Kind::Scalar) return places_.of_scalar(index).first;
    if (wanted.axes.none()) refuse({Feature::ArraysAsScalars, std::to_string(argument), call.use->op->args.name});
    return {source_of(stage_->operands[index], Level::Elements)};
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
      const Places given = std::exchange(arguments[input], tied);
      in_layout(use.arguments[input].axes, [&] { open_step().write(tied, open_step().read(given, tied[0].dtype)); });
    }
    if (args.sync_slots > 0) result_.before.push_back({.kind = VectorCall::Kind::Zero, .results = arguments.back()});
    VectorCall& body = result_.before.emplace_back(VectorCall{VectorCall::Kind::Body});
    for (const Places& places : arguments) body.params = concat(std::move(body.params), places);
    constexpr int64_t kSpareBodyPlanes = 3;
    if (!platform_.has_registers) body.tensor_calls = {{.spare_planes = kSpareBodyPlanes}};
  }

  Platform platform_;
  Subnormals subnormals_;
  VectorStage result_;
  StagePlaces places_;
  const Stage* stage_ = nullptr;
  uint32_t layout_ = 0;
  bool is_ordered_ = false;
  bool revisits_tiles_ = false;
  bool keeps_rows_ = true;  ///< Even if no operand is broadcast along them or across them.
  std::optional<PendingStep> open_;
  LegalizedReduction together_;                        ///< The folds of the open step.
  std::map<int64_t, Place> kept_;                      ///< By buffer: where the temporaries are.
  std::map<std::pair<Area, int64_t>, Place> widened_;  ///< By the place of the halves.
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

bool shares_tiles(const Kernel& kernel, const Stage& leading) {
  return keeps_to_its_points(kernel) && std::ranges::all_of(kernel.stages, [&](const auto& stage) {
           const bool has_its_axes = stage->is_map() || (stage->has_folds() && stage->reduced == leading.reduced);
           return has_its_axes && stage->extents() == leading.extents();
         });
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
                          [&](const FoldStage&) { return suits_the_cube(stage) ? Loop(ProductLoop()) : FoldLoop(); },
                          [](const ScanStage&) -> Loop { return ScanLoop(); },
                          [&](const OneOf<WindowStage, ScatterStage, SortStage, CustomStage> auto&) -> Loop {
                            fail<InternalError>("the stage {} is no map, fold or scan", stage.name);
                          });
  StageLowering lowering(program, stage, std::move(loop), platform);
  lowering.add(stage);
  return std::move(lowering).finish();
}

std::optional<VectorStage> resident_stage(const Program& program, const Kernel& kernel, const Platform& platform,
                                          const std::optional<Program>& plain) {
  const auto leading = std::ranges::find_if(kernel.stages, &Stage::has_folds);
  if (kernel.stages.size() < 2 || leading == kernel.stages.end() || !shares_tiles(kernel, **leading))
    return std::nullopt;
  StageLowering lowering(program, **leading, ResidentLoop(), platform);
  if (plain && shares_tiles(plain->kernels[0], **leading)) lowering.add_plain_form(*plain, program);
  for (const auto& stage : kernel.stages) lowering.add(*stage);
  VectorStage resident = std::move(lowering).finish();
  resident.name = kernel.name();
  return resident;
}

}  // namespace tilefold
