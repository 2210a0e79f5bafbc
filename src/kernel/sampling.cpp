#include "kernel/sampling.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "algebra/reducers.h"
#include "kernel/outline.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Twin = Outline::Twin;

/// With fewer elements to an output, or a longer body, the fold costs no more than the samples would. The ends of rows
/// must be gathered, while those of columns are whole vectors.
constexpr int64_t kMinSampledRow = 384;
constexpr int64_t kMinSampledColumn = 64;
constexpr int64_t kMaxSampledCost = 16;
/// Well above the relative error of any float32 sum of equal values.
constexpr double kCloseness = 0x1p-15;

/// A masked fold cannot be sampled. Nor can the second half of a split reduction, whose two elements are partial
/// states.
bool is_sampled(const Fold& fold) {
  return fold.reducer.name == kCommonBitsName && !fold.mask && fold.elements.size() == 1;
}

/// How many operands the sweep over elements loads. They come first among the stage's.
int64_t loaded_operands(const Stage& stage) {
  return std::ranges::count(stage.elements.sources, Source::Kind::Operand, &Source::kind);
}

bool reduces_rows(const Stage& stage) {
  const Operand& first = stage.operands[0];
  return std::ranges::any_of(list_of(stage.reduced), [&](int64_t axis) {
    return stage.shape[axis] > 1 && std::abs(first.stride_bytes[axis]) == bytes_of(first.dtype);
  });
}

/// For each state of a sampled fold: the fold, and the state's index within it.
std::map<int64_t, std::pair<const Fold*, int64_t>> sampled_states(const Stage& stage) {
  std::map<int64_t, std::pair<const Fold*, int64_t>> states;
  for (int64_t state = 0; const Fold& fold : stage.folds()) {
    for (int64_t i = 0; i < std::ssize(fold.reducer.monoid.identity); ++i, ++state) {
      if (is_sampled(fold)) states[state] = {&fold, i};
    }
  }
  return states;
}

/// Whether the sampled states reach a store or a check other than through a range step, as when they are stored whole.
bool has_escaping_states(const Stage& stage) {
  Builder builder;
  const Outline::Twins sources = without_twins(builder.params(stage.outputs.body.params));
  const auto opaque = [&](const Outline::Step& step, const Outline::Twins&) {
    return Twin{builder.param(step.plain.result_dtypes()[0])};
  };
  const Function around = builder.finish(plain_values(stage.outputs.outline->expand(builder, sources, opaque)));
  const auto states = sampled_states(stage);
  for (int64_t i = 0; const auto& [kind, index] : stage.outputs.sources) {
    if (around.reads(i++) && kind == Source::Kind::State && states.contains(index)) return true;
  }
  return false;
}

class SampleChecker {
 public:
  explicit SampleChecker(const Stage& stage)
      : original_(stage), stage_(without_sampled_folds(stage)), states_(sampled_states(stage)) {
    stage_.outputs.sources.clear();
    for (size_t i = 0; Source source : stage.outputs.sources) {
      const DType dtype = stage.outputs.body.params[i++];
      const auto later = states_.lower_bound(source.index);
      if (source.kind == Source::Kind::State && states_.contains(source.index)) {
        // The AND and the OR of elements that differ.
        unequal_.push_back(builder_.constant(later->second.second == 0 ? Number{dtype, 0} : Number::highest(dtype)));
        continue;
      }
      if (source.kind == Source::Kind::State) source.index -= std::distance(states_.begin(), later);
      unequal_.push_back(param(source, dtype));
    }
  }

  Stage write() && {
    const Values assumed = step_results(unequal_);
    const Values sampled = step_results(sources_from_samples());
    Value samples_suffice = builder_.constant({DType::Bool, 1});
    for (size_t i = 0; i < assumed.size(); ++i) {
      if (assumed[i].id == sampled[i].id || !has_unbounded_form(assumed[i].dtype)) continue;
      const Value distance = abs(sampled[i] - assumed[i]);
      samples_suffice = samples_suffice & ~((distance > 0) & (distance <= abs(sampled[i]) * kCloseness));
    }
    const Values results = builder_.call(original_.outputs.body, unequal_);
    stage_.outputs.checks.push_back({std::ssize(results), "the elements may be equal"});
    stage_.outputs.body = builder_.finish(concat(results, Values{samples_suffice}));
    stage_.elements.outline = stage_.outputs.outline = nullptr;
    stage_.verify();
    return std::move(stage_);
  }

 private:
  Value param(Source source, DType dtype) {
    stage_.outputs.sources.push_back(source);
    return builder_.param(dtype);
  }

  /// The results of the sweep over elements, at the first or the last of them.
  Values elements_at(int64_t sample) {
    const int64_t loaded = loaded_operands(original_);
    const Values loads = slice(unequal_, std::ssize(unequal_) - (2 - sample) * loaded, loaded);
    const Sweep& sweep = original_.elements;
    Values arguments;
    for (const Source& source : sweep.sources) {
      arguments.push_back(source.kind == Source::Kind::Operand ? loads[source.index]
                                                               : param(source, sweep.body.params[arguments.size()]));
    }
    return builder_.call(sweep.body, arguments);
  }

  /// The sources of the sweep over outputs, if the samples were all the elements.
  Values sources_from_samples() {
    const std::array samples = {elements_at(0), elements_at(1)};
    Values sources = unequal_;
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto [kind, index] = original_.outputs.sources[i];
      if (kind != Source::Kind::State || !states_.contains(index)) continue;
      const auto [fold, scalar] = states_.at(index);
      Values both;
      for (const Values& sample : samples) {
        const Values arguments = {sample[fold->elements[0]], builder_.constant({DType::Int64, 0})};
        both = concat(both, builder_.call(fold->reducer.single, arguments));
      }
      sources[i] = builder_.call(fold->reducer.monoid.combine, both)[scalar];
    }
    return sources;
  }

  Values step_results(const Values& sources) {
    Values results;
    const auto write_step = [&](const Outline::Step& step, const Outline::Twins& arguments) {
      return Twin{results.emplace_back(builder_.call(step.plain, plain_values(arguments))[0])};
    };
    original_.outputs.outline->expand(builder_, without_twins(sources), write_step);
    return results;
  }

  const Stage& original_;
  Stage stage_;
  std::map<int64_t, std::pair<const Fold*, int64_t>> states_;
  Builder builder_;
  Values unequal_;  ///< The original sources of the sweep over outputs, assuming that the elements differ.
};

}  // namespace

bool is_sampled(const Stage& stage) {
  return stage.outputs.outline && !sampled_states(stage).empty() && !stage.is_empty() &&
         element_count(stage.shape, stage.reduced) >= (reduces_rows(stage) ? kMinSampledRow : kMinSampledColumn) &&
         stage.elements.body.cost() <= kMaxSampledCost && std::ssize(stage.outputs.checks) < kMaxChecks &&
         !has_escaping_states(stage);
}

Stage with_samples(Stage stage) {
  const std::vector<Operand> loaded = slice(stage.operands, 0, loaded_operands(stage));
  for (const bool is_last : {false, true}) {
    for (Operand sample : loaded) {
      for (const int64_t axis : list_of(stage.reduced))
        sample.offset_bytes += std::exchange(sample.stride_bytes[axis], 0) * (is_last ? stage.shape[axis] - 1 : 0);
      stage.outputs.sources.push_back({Source::Kind::Operand, std::ssize(stage.operands)});
      stage.outputs.body.params.push_back(sample.dtype);
      stage.operands.push_back(sample);
    }
  }
  return stage;
}

std::vector<Operand> operands_without_samples(const Stage& stage) {
  // Samples are the only operands that follow the stores.
  const auto last_store = std::ranges::find(stage.operands | std::views::reverse, true, &Operand::is_output);
  return stage.outputs.stores.empty() || !stage.has_folds() ? stage.operands
                                                            : std::vector(stage.operands.begin(), last_store.base());
}

Stage without_sampled_folds(Stage stage) {
  std::erase_if(stage.mutable_folds(), [](const Fold& fold) { return is_sampled(fold); });
  return stage;
}

Problem with_sample_check(const Problem& problem) {
  return {std::make_shared<const Stage>(SampleChecker(*problem.stage).write()), problem.layout, problem.order};
}

}  // namespace tilefold
