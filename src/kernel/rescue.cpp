#include "kernel/rescue.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "scalar/builder.h"

namespace tilefold {
namespace {

constexpr size_t kMostChecks = 64;

/// Three quarters of the exponents leave room for the squares of the largest or the smallest numbers, and their sum.
int shift_for(Homogeneous kind, DType dtype) {
  if (kind == Homogeneous::Mean) return 64;
  return dtype == DType::Float32 ? 96 : 768;
}

Value is_finite(Value x) { return abs(x) < std::numeric_limits<double>::infinity(); }

/// Whether what underflow takes from the squares may reach its last digit. A sum alone never underflows.
Value is_tiny(Homogeneous kind, Value x) {
  if (kind == Homogeneous::Mean) return x.builder->constant({DType::Bool, 0});
  const int exponent = x.dtype == DType::Float32 ? -102 : -968;
  return x < std::ldexp(1.0, kind == Homogeneous::Variance ? exponent : exponent / 2);
}

struct Candidate : ScalableValue {
  Fold fold;
  int64_t first_state = 0;
};

bool is_square(const Sweep& sweep, const Fold& fold) {
  const int element = sweep.body.results[fold.elements[0]];
  if (fold.factor) return element == sweep.body.results[*fold.factor];
  const Instruction& product = sweep.body.instructions[element];
  return product.op == Op::Mul && product.slots[0] == product.slots[1];
}

/// Finds the fold whose elements it scales with. An earlier stage may have taken the squares, or a part of the fold.
std::optional<Candidate> candidate_for(const Stage& stage, const ScalableValue& statistic) {
  Function alone = stage.outputs.body;
  alone.results = {statistic.instruction};
  alone = alone.with_results({0});
  const bool is_spread = statistic.kind == Homogeneous::Variance || statistic.kind == Homogeneous::Deviation;
  int64_t first_state = 0;
  for (const Fold& fold : stage.elements.folds) {
    const int64_t last_state = first_state + std::ssize(fold.reducer.monoid.identity) - 1;
    const auto source = std::ranges::find(stage.outputs.sources, Source{Source::Kind::State, last_state});
    const bool is_read = source != stage.outputs.sources.end() && alone.reads(source - stage.outputs.sources.begin());
    if (is_read && fold.reducer.elements == std::vector{alone.result_dtypes()[0]} &&
        is_spread == (last_state > first_state) &&
        (statistic.kind != Homogeneous::Norm || is_square(stage.elements, fold)))
      return Candidate{statistic, fold, first_state};
    first_state = last_state + 1;
  }
  return std::nullopt;
}

std::vector<Candidate> candidates_of(const Stage& stage) {
  std::vector<Candidate> candidates;
  if (stage.outputs.checks.size() == kMostChecks) return candidates;
  for (const ScalableValue& statistic : stage.statistics) {
    if (std::optional<Candidate> found = candidate_for(stage, statistic)) candidates.push_back(std::move(*found));
  }
  return candidates;
}

class Rescuer {
 public:
  explicit Rescuer(const Stage& stage)
      : original_(stage),
        stage_(stage),
        elements_(folding_.replay(stage.elements.body, folding_.params(stage.elements.body.params))),
        folded_(results_among(elements_, stage.elements.body)),
        params_(storing_.params(stage.outputs.body.params)),
        plain_(storing_.replay(stage.outputs.body, params_)) {}

  Stage write(const std::vector<Candidate>& candidates) && {
    std::map<int, Value> replacements;
    for (const Candidate& candidate : candidates) replacements.emplace(candidate.instruction, best_of(candidate));
    const Values values = storing_.replay(original_.outputs.body, params_, replacements);
    stage_.elements.body = folding_.finish(folded_);
    stage_.outputs.body = storing_.finish(results_among(values, original_.outputs.body));
    stage_.statistics.clear();
    stage_.verify();
    return std::move(stage_);
  }

 private:
  Value best_of(const Candidate& candidate) {
    const Value plain = plain_[candidate.instruction];
    const int shift = shift_for(candidate.kind, plain.dtype);
    const Value shrunk = of_scaled(candidate, -shift);
    const Value best = select(is_finite(plain) | is_nan(shrunk), plain, shrunk);
    if (candidate.kind == Homogeneous::Mean) return best;
    const Value grown = of_scaled(candidate, shift);
    return select(is_tiny(candidate.kind, plain) & is_finite(grown), grown, best);
  }

  /// The statistic of the elements times a power of two, scaled back.
  Value of_scaled(const Candidate& candidate, int shift) {
    const auto [twin, is_new] = twins_.try_emplace({candidate.first_state, shift});
    if (is_new) twin->second = add_twin(candidate, std::ldexp(1.0, shift));
    const Value back = twin->second[candidate.instruction] * std::ldexp(1.0, -shift);
    return candidate.kind == Homogeneous::Variance ? back * std::ldexp(1.0, -shift) : back;
  }

  /// Folds scaled elements, and gives the values that the outputs' instructions have on that fold's state.
  Values add_twin(const Candidate& candidate, double scale) {
    Fold twin = candidate.fold;
    const Function& body = original_.elements.body;
    const bool squares = candidate.kind == Homogeneous::Norm;
    const int element = body.results[twin.elements[0]];
    const Value scaled = elements_[squares && !twin.factor ? body.instructions[element].slots[0] : element] * scale;
    twin.elements[0] = std::ssize(folded_);
    folded_.push_back(squares && !twin.factor ? scaled * scaled : scaled);
    if (squares && twin.factor) twin.factor = twin.elements[0];

    const int64_t first_state = std::ssize(stage_.elements.state_dtypes());
    Values params = params_;
    for (size_t i = 0; i < params.size(); ++i) {
      const auto [kind, index] = original_.outputs.sources[i];
      const int64_t scalar = index - candidate.first_state;
      if (kind != Source::Kind::State || scalar < 0 || scalar >= std::ssize(twin.reducer.monoid.identity)) continue;
      stage_.outputs.sources.push_back({kind, first_state + scalar});
      params[i] = storing_.param(params[i].dtype);
    }
    stage_.elements.folds.push_back(std::move(twin));
    return storing_.replay(original_.outputs.body, params);
  }

  const Stage& original_;
  Stage stage_;
  Builder folding_;
  Builder storing_;
  Values elements_;
  Values folded_;
  Values params_;
  Values plain_;
  std::map<std::pair<int64_t, int>, Values> twins_;
};

}  // namespace

std::optional<Problem> with_doubt_check(const Problem& problem) {
  const std::vector<Candidate> candidates = candidates_of(*problem.stage);
  if (candidates.empty()) return std::nullopt;
  Stage stage = *problem.stage;
  Builder builder;
  const Values values = builder.replay(stage.outputs.body, builder.params(stage.outputs.body.params));
  std::optional<Value> are_sure;
  for (const Candidate& candidate : candidates) {
    const Value x = values[candidate.instruction];
    const Value is_sure =
        candidate.kind == Homogeneous::Mean ? is_finite(x) : is_finite(x) & ~is_tiny(candidate.kind, x);
    are_sure = are_sure ? *are_sure & is_sure : is_sure;
  }
  Values results = results_among(values, stage.outputs.body);
  stage.outputs.checks.push_back({std::ssize(results), "a statistic is doubtful"});
  results.push_back(are_sure.value_or(builder.constant({DType::Bool, 1})));
  stage.outputs.body = builder.finish(results);
  stage.statistics.clear();
  return Problem{std::make_shared<const Stage>(std::move(stage)), problem.layout, problem.order};
}

Problem rescued(const Problem& problem) {
  const std::vector<Candidate> candidates = candidates_of(*problem.stage);
  if (candidates.empty()) return problem;
  return {std::make_shared<const Stage>(Rescuer(*problem.stage).write(candidates)), problem.layout, problem.order};
}

}  // namespace tilefold
