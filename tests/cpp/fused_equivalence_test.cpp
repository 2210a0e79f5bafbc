// Fused formulas on the cpu back end against the interpreter, bit for bit, on arrays that end at a guard page.

#include <gtest/gtest.h>

#include <map>

#include "random_arrays.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// The same seed gives the same formula, in every trace.
class FormulaWriter {
 public:
  explicit FormulaWriter(uint64_t seed) : random_(seed) {}

  /// The operands are two arrays of one shape, and one that broadcasts to it.
  Tensors write(const Tensors& t) {
    const int64_t axis = random_.between(0, t[0].rank() - 1);
    const TensorReduceArgs kept = {.axis = axis, .keepdims = true};
    switch (random_.between(0, 5)) {
      case 0: return {step(step(t[0], t[2]), t[1]), step(t[1], arange(t[1].extent(-1)))};
      case 1: return {fold(step(t[0], t[1]), {.axis = axis}), fold(step(t[0], t[2]), {.axis = axis})};
      case 2: return {step(step(t[0], fold(t[0], kept)), t[2])};
      case 3: return {random_.one_in(2) ? softmax(t[0], {axis}) : layer_norm(t[0], {.axis = axis, .weight = t[2]})};
      case 4: return {fold(step(fold(step(t[0], t[2]), kept), t[1]), {})};
      default: return {pairwise(t[0], t[1])};
    }
  }

 private:
  Tensor step(const Tensor& a, const Tensor& b) {
    // Which NaN an operation gives is not defined, so nothing may look at the sign of one.
    const auto function = static_cast<Elementwise>(random_.between(0, static_cast<int>(Elementwise::RightShift)));
    if (function == Elementwise::Signbit || function == Elementwise::Copysign) return where(a < b, a, b);
    try {
      const Tensor result = function < Elementwise::Add ? apply(function, {a}) * b : apply(function, {a, b});
      return random_.one_in(4) ? astype(result, random_dtype(random_)) : result;
    } catch (const TypeError&) {
      return a + b;
    }
  }

  Tensor fold(const Tensor& x, const TensorReduceArgs& args) {
    if (random_.one_in(6)) {
      const Combine horner = [](const Tensors& a, const Tensors& b) {
        return Tensors{a[0] * b[1] + b[0], a[1] * b[1]};
      };
      return reduce(horner, {astype(x, DType::Float32), 0.5}, {0, 1}, args.axis, args.keepdims)[0];
    }
    return apply(random_.among({Reduction::Sum, Reduction::Max, Reduction::Var, Reduction::ArgMin, Reduction::NanMean,
                                Reduction::LogSumExp}),
                 x, args);
  }

  Tensor pairwise(const Tensor& a, const Tensor& b) {
    const auto rows_of = [](const Tensor& x) {
      return slice(x.rank() == 2 ? x : reshape(x, {x.extent(0), -1}), 0, 0, 21);
    };
    const Tensor table = fold(step(expand_dims(rows_of(a), 1), rows_of(b)), {.axis = 2});
    return random_.one_in(2) ? table : fold(table, {.axis = random_.among<Axes>({0, 1, {}})});
  }

  Random random_;
};

std::pair<std::vector<std::vector<uint64_t>>, std::string> outcome(const DynamicFused& fused,
                                                                   std::span<const Argument> arguments,
                                                                   std::span<const MutableView> out) {
  try {
    return {bits_of_all(fused(arguments, out)), ""};
  } catch (const ValueError& error) {
    return {{}, error.what()};
  }
}

/// A random formula with its operands.
struct RandomCall {
  RandomCall(int64_t seed, Random& random, int64_t max_size)
      : fused([seed](const Tensors& operands) { return FormulaWriter(~seed).write(operands); }) {
    Dims shape;
    while (shape.empty()) shape = random_shape(random, max_size);
    arrays = random_operands(random, shape);
    arguments = {arrays.begin(), arrays.end()};
    text = fmt::format("seed {}: {}; {}; {}", seed, describe(arrays[0]), describe(arrays[1]), describe(arrays[2]));
  }

  DynamicFused fused;
  std::vector<Array> arrays;
  std::vector<Argument> arguments;
  std::string text;
};

TEST(CpuFusedEquivalence, GivesTheInterpretersBitsOnAnyTiling) {
  const auto [first, count] = seeds_to_test(150);
  std::map<std::string, int64_t> forms;
  LoopFormCounts map_loops;
  LoopFormCounts loops;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    auto [fused, arrays, arguments, text] = RandomCall(seed, random, 1500);
    SCOPED_TRACE(text);
    const ScopedOptions oracle(
        {.backend = Backend::Interp, .leaf_steps = random.among<std::optional<int64_t>>({{}, {}, 2, 5, 9})});
    const auto expected = outcome(fused, arguments, {});
    std::vector<MutableView> out;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const ScopedOptions tiling(random_tiling(random));
      ASSERT_EQ(outcome(fused, arguments, out), expected);
      if (!expected.second.empty()) break;
      for (const KernelPlan& plan : fused.explain(arguments)) {
        ++forms[plan.form];
        // Only a kernel that reduces nothing has no order.
        (plan.order.empty() ? map_loops : loops).add(plan);
      }
      if (attempt != 1) continue;
      for (const Array& result : fused(arguments)) {
        out.push_back(arrays.emplace_back(
            guarded_array(random_layout(random, result.dtype, result.shape, false), random.one_in(2))));
      }
    }
  }
  for (const char* form : {"", "resident", "streaming"}) EXPECT_GE(forms[form], count / 10) << form;
  EXPECT_EQ(map_loops.rarer_than(count / 75, {"along rows", "packed rows"}), std::vector<std::string>());
  EXPECT_EQ(loops.rarer_than(count / 75, {"across outputs", "blocked", "buffered"}), std::vector<std::string>());
}

/// A small prepared call is one function, which LLVM has specialised.
TEST(CpuFusedEquivalence, GivesTheSameBitsWhenPrepared) {
  const auto [first, count] = seeds_to_test(20);
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    auto [fused, arrays, arguments, text] = RandomCall(seed, random, 400);
    SCOPED_TRACE(text);
    const auto [expected, error] = outcome(fused, arguments, {});
    if (!error.empty()) continue;

    const Prepared call = fused.prepare(arguments);
    for (const Spec& result : call.results()) arrays.push_back(guarded_array(result, random.one_in(2)));
    call.run(std::vector<PreparedArray>(arrays.begin(), arrays.end()));
    ASSERT_EQ(bits_of_all({arrays.begin() + std::ssize(arguments), arrays.end()}), expected);
  }
}

}  // namespace
}  // namespace tilefold
