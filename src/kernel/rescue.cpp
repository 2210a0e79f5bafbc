#include "kernel/rescue.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernel/outline.h"
#include "scalar/float_parts.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Role = RangeStep::Role;
using Twin = Outline::Twin;
using Twins = Outline::Twins;

/// Whether a statistic with this plain value is right to its last digit, whatever overflowed or underflowed on the way.
Value is_sure(Hazard hazard, Value x) {
  const bool is_single = x.dtype == DType::Float32;
  switch (hazard) {
    case Hazard::Sum: return abs(x) < kInfinity;
    // With `has_tame_terms`, a product of gains that underflows then changes a state by less than 2^-974.
    case Hazard::Recurrence: return abs(x) < 0x1p100;
    // Leaves room for 2^60 squares that have each lost half of the smallest subnormal.
    case Hazard::Squares: return (x < kInfinity) & (x > (is_single ? 0x1p-64 : 0x1p-960));
    // A product is always doubtful: only one NaN pattern passes. With a constant `false` here, the compiler could drop
    // the product, and the processor's flags with it.
    case Hazard::Product: return ~bits_of(x) == 0;
  }
  unreachable();
}

/// `plain` has the results of the step's function. A variance is its own checked value. If that is 0, every square has
/// underflowed, and so would their mean. That does not hold for its root.
Value is_sure(const RangeStep& step, const Values& plain) {
  const bool is_variance = step.role == Role::Value && step.hazard == Hazard::Squares && plain.size() == 2 &&
                           step.function.results[0] == step.function.results[1];
  return is_variance ? is_sure(step.hazard, plain[0]) | (plain[0] == 0) : is_sure(step.hazard, plain.back());
}

/// In a recurrence, one huge state can spoil later ones that look harmless. So the two values are compared.
Value keeps_plain_value(const RangeStep& step, const Values& results, const Unbounded& wide) {
  if (step.hazard != Hazard::Recurrence) return is_sure(step, results);
  const Value plain = results.back();
  const Value right = rounded(wide);
  return abs(plain - right) < at_least(abs(right) * 0x1p-40, plain.dtype == DType::Float32 ? 0x1p-148 : 0x1p-960);
}

/// Whether a recurrence's gains can only shrink a state, and its other terms and first carry are not huge. Adds the
/// loads that this needs to the sweep over outputs.
Value has_tame_terms(const Sweep& elements, const Scan& scan, Builder& builder, Sweep& outputs) {
  outputs.sources = concat(outputs.sources, elements.sources);
  const Values values = builder.call(elements.body, builder.params(elements.body.params));
  Value are_tame = builder.constant({DType::Bool, 1});
  for (size_t i = 0; const int64_t place : concat(scan.elements, scan.first_carry)) {
    const bool is_gain = i < scan.elements.size() && scan.scanner.monoid.identity[i].as_double() == 1;
    ++i;
    if (has_unbounded_form(values[place].dtype)) are_tame = are_tame & ~(abs(values[place]) > (is_gain ? 1 : 0x1p100));
  }
  return are_tame;
}

/// Writes a step in both arithmetics. The step that ends a statistic chooses between them.
Twin write_rescued_step(const Outline::Step& step, const Twins& arguments) {
  const auto& [role, hazard, function] = step.mark;
  Builder& builder = *arguments[0].plain.builder;
  const Values plain = builder.call(function, plain_values(arguments));
  if (role == Role::Join) return {plain[0], unbounded(arguments[0].plain, arguments[1].plain)};

  std::vector<Unbounded> best(arguments.size());
  std::ranges::transform(arguments, best.begin(), &Twin::best);
  const std::vector<Unbounded> wide = call_unbounded(builder, function, best);
  if (role == Role::Inner) return {plain[0], wide[0]};

  const Value keeps = keeps_plain_value(step.mark, plain, wide.back());
  if (role == Role::Value) return {select(keeps, plain[0], rounded(wide[0]))};
  const Values parts = unpacked({wide.data(), 1});
  if (role == Role::Significand) return {select(keeps, plain[0], parts[0])};
  // Zero, infinity and NaN need no exponent. Past 2^30, an int32 still stands for a value far out of range.
  const Value is_plain = keeps | (parts[0] == 0) | ~(abs(parts[0]) < kInfinity);
  const Value exponent = hazard == Hazard::Product ? parts[1] : at_most(at_least(parts[1], -0x1p30), 0x1p30);
  return {cast(select(is_plain, exponent.like(0), exponent), exponent_dtype(hazard))};
}

class Rescuer {
 public:
  explicit Rescuer(const Stage& stage) : original_(stage), stage_(stage), states_(stage.state_dtypes()) {
    const Sweep& sweep = stage.elements;
    const Values sources = folding_.params(sweep.body.params);
    folded_ = folding_.call(sweep.body, sources);
    elements_ = without_twins(folded_);
    if (sweep.outline)
      std::ranges::copy(sweep.outline->expand(folding_, without_twins(sources), write_rescued_step), elements_.begin());
    sources_ = without_twins(storing_.params(stage.outputs.body.params));
  }

  Stage write() && {
    const std::set<int64_t> wanted = states_of_statistics();
    for (int64_t first = 0; const Fold& fold : original_.folds()) {
      const int64_t count = std::ssize(fold.reducer.monoid.identity);
      if (wanted.lower_bound(first) != wanted.lower_bound(first + count)) add_twin(fold, first);
      first += count;
    }
    if (original_.has_scan() && !wanted.empty()) add_twin(original_.scan());
    stage_.elements.body = folding_.finish(folded_);
    if (const auto& outline = original_.outputs.outline)
      stage_.outputs.body = storing_.finish(plain_values(outline->expand(storing_, sources_, write_rescued_step)));
    stage_.elements.outline = stage_.outputs.outline = nullptr;
    stage_.verify();
    return std::move(stage_);
  }

 private:
  /// The float states that are arguments of range steps.
  std::set<int64_t> states_of_statistics() {
    std::set<int64_t> states;
    if (!original_.outputs.outline) return states;
    original_.outputs.outline->expand(storing_, sources_, [&](const Outline::Step& step, const Twins& arguments) {
      for (size_t i = 0; i < sources_.size(); ++i) {
        const auto [kind, index] = original_.outputs.sources[i];
        const auto is_it = [&](const Twin& argument) { return argument.plain.id == sources_[i].plain.id; };
        if (kind == Source::Kind::State && has_unbounded_form(states_[index]) && std::ranges::any_of(arguments, is_it))
          states.insert(index);
      }
      return Twin{storing_.call(step.plain, plain_values(arguments))[0]};
    });
    return states;
  }

  /// Adds the unbounded forms of these results of the sweep over elements, and gives their indices.
  std::vector<int64_t> add_elements(const std::vector<int64_t>& places) {
    std::vector<Unbounded> elements;
    elements.reserve(places.size());
    for (const int64_t place : places) elements.push_back(elements_[place].best());
    std::vector<int64_t> added;
    for (const Value& part : unpacked(elements)) {
      added.push_back(std::ssize(folded_));
      folded_.push_back(part);
    }
    return added;
  }

  /// Loads the unbounded copies of the states from `first` on. The caller appends them to the stage's states next.
  void load_twins(int64_t first, const std::vector<DType>& dtypes) {
    Values parts;
    for (int64_t state = std::ssize(stage_.state_dtypes()); const DType dtype : unpacked_dtypes(dtypes)) {
      stage_.outputs.sources.push_back({Source::Kind::State, state++});
      parts.push_back(storing_.param(dtype));
    }
    const std::vector<Unbounded> twins = packed(parts, dtypes);
    for (size_t i = 0; i < sources_.size(); ++i) {
      const auto [kind, index] = original_.outputs.sources[i];
      if (kind == Source::Kind::State && index >= first && index < first + std::ssize(twins))
        sources_[i].wide = twins[index - first];
    }
  }

  void add_twin(const Fold& fold, int64_t first_state) {
    load_twins(first_state, fold.reducer.monoid.dtypes());
    const bool scales_leaves = fold.reducer.kind == Reducer::Kind::Moments && !elements_[fold.elements[0]].wide;
    stage_.mutable_folds().push_back(scales_leaves
                                         ? Fold{unbounded_moments(fold.reducer), fold.elements, fold.mask}
                                         : Fold{unbounded(fold.reducer), add_elements(fold.elements), fold.mask});
  }

  void add_twin(const Scan& scan) {
    load_twins(0, states_);
    stage_.scan() = {side_by_side(std::array{scan.scanner, unbounded(scan.scanner)}),
                     concat(scan.elements, add_elements(scan.elements)),
                     concat(scan.first_carry, add_elements(scan.first_carry)), scan.is_exclusive};
  }

  const Stage& original_;
  Stage stage_;
  std::vector<DType> states_;
  Builder folding_;
  Builder storing_;
  Twins elements_;  ///< The results of the original sweep over elements.
  Values folded_;   ///< The results of the new sweep over elements.
  Twins sources_;   ///< The sources of the original sweep over outputs.
};

}  // namespace

std::optional<Hazard> hazard_of(const Stage& stage) {
  std::optional<Hazard> strictest;
  if (!stage.outputs.outline) return strictest;
  for (const Outline::Step& step : stage.outputs.outline->steps) {
    if (step.mark.ends_statistic()) strictest = std::max(strictest.value_or(Hazard::Sum), step.mark.hazard);
  }
  return strictest;
}

Problem with_doubt_check(const Problem& problem) {
  Stage stage = *problem.stage;
  Builder builder;
  Value are_sure = builder.constant({DType::Bool, 1});
  const auto write_step = [&](const Outline::Step& step, const Twins& arguments) {
    const Values operands = plain_values(arguments);
    if (step.mark.ends_statistic())
      are_sure = are_sure & is_sure(step.mark, builder.call(step.mark.function, operands));
    return Twin{builder.call(step.plain, operands)[0]};
  };
  const Twins sources = without_twins(builder.params(stage.outputs.body.params));
  Values results = plain_values(stage.outputs.outline->expand(builder, sources, write_step));
  if (stage.is<ScanStage>() && hazard_of(stage) != Hazard::Sum)
    are_sure = are_sure & has_tame_terms(stage.elements, stage.scan(), builder, stage.outputs);
  stage.outputs.checks.push_back({std::ssize(results), "a statistic is doubtful"});
  results.push_back(are_sure);
  stage.outputs.body = builder.finish(results);
  return {std::make_shared<const Stage>(std::move(stage)), problem.layout, problem.order};
}

Problem magnitude_check(const Problem& problem) {
  Stage stage = *problem.stage;
  const Sweep& elements = problem.stage->elements;
  Builder builder;
  Value are_small = builder.constant({DType::Bool, 1});
  // Room for the sum of any number of elements that memory can hold.
  constexpr int kHeadroom = 56;
  for (const Value& x : builder.call(elements.body, builder.params(elements.body.params))) {
    if (has_unbounded_form(x.dtype))
      are_small = are_small & ~(abs(x) > std::ldexp(1.0, exponent_bias(x.dtype) - kHeadroom));
  }
  Values results = {are_small};
  stage.outputs = {.sources = elements.sources, .checks = {{0, "an element is large"}}};
  for (const Store& store : problem.stage->outputs.stores) {
    stage.outputs.stores.push_back({store.operand, std::ssize(results)});
    results.push_back(builder.constant({stage.operands[store.operand].dtype, 0}));
  }
  stage.outputs.body = builder.finish(results);

  const Scan& scan = problem.stage->scan();
  const Monoid idle = make_monoid({scan.scanner.monoid.identity[0]}, [](const Values& a, const Values&) { return a; });
  stage.scan() = {monoid_scanner("nothing", idle), {scan.elements[0]}, {scan.elements[0]}};
  stage.verify();
  return {std::make_shared<const Stage>(std::move(stage)), problem.layout, problem.order};
}

Problem rescued(const Problem& problem) {
  return {std::make_shared<const Stage>(Rescuer(*problem.stage).write()), problem.layout, problem.order};
}

}  // namespace tilefold
