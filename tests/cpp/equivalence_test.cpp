// The cpu back end against the interpreter, bit for bit. TILEFOLD_TEST_CASES lengthens the run, and
// TILEFOLD_TEST_SEED starts it at another case.

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "ops/statistics/statistics.h"
#include "random_arrays.h"
#include "scalar/promotion.h"
#include "support/text.h"

namespace tilefold {
namespace {

struct Case {
  explicit Case(uint64_t seed, const std::optional<Dims>& given_shape = {})
      : random(seed), reduction(static_cast<Reduction>(random.between(0, std::ssize(kReductions) - 1))) {
    const Dims shape = given_shape ? *given_shape : random_shape(random, 6000);
    x = input(random_dtype(random), shape);
    args.axis = Axes::none();
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      if (shape.size() > 5 ? axis % 2 == 1 : random.between(0, 4) < 3) args.axis.list.push_back(axis);
    }
    args.keepdims = random.one_in(4);
    if (random.one_in(5)) args.where = mask(shape);
    if (random.one_in(15)) args.unless = mask(shape);

    const ReductionInfo& info = info_of(reduction);
    if (info.takes_dtype() && random.one_in(6)) args.dtype = random_dtype(random);
    if (info.takes_initial() && random.one_in(3)) args.initial = int64_t{1};
    if (info.takes_correction() && random.one_in(2)) args.correction = 1;
    if (info.takes_min_count() && random.one_in(3)) args.min_count = 2;
    if (info.takes_ord()) args.ord = random.among<double>({0, 1, 2, 2, INFINITY, -INFINITY, 2.5});
  }

  View input(DType dtype, const Dims& shape) {
    const Array& array =
        arrays.emplace_back(guarded_array(random_layout(random, dtype, shape, true), random.one_in(2)));
    fill_randomly(random, array);
    return array;
  }

  View mask(const Dims& shape) {
    Dims own;
    for (int64_t axis = random.one_in(4) ? 1 : 0; axis < shape.size(); ++axis)
      own.push_back(random.one_in(5) ? 1 : shape[axis]);
    return input(DType::Bool, own);
  }

  /// The result's bits, or the error's message.
  std::pair<std::vector<uint64_t>, std::string> outcome() const {
    try {
      return {element_bits(apply(reduction, x, args)), ""};
    } catch (const ValueError& error) {
      return {{}, error.what()};
    } catch (const TypeError& error) {
      return {{}, error.what()};
    }
  }

  Random random;
  Reduction reduction;
  std::vector<Array> arrays;
  View x;
  ReduceArgs args;
};

TEST(CpuEquivalence, GivesTheInterpretersBitsOnAnyTiling) {
  const auto [first, count] = seeds_to_test(700);
  std::map<std::string, int64_t> templates;
  LoopFormCounts loops;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Case test(seed);
    SCOPED_TRACE(fmt::format("seed {}: {} of {} over {}", seed, info_of(test.reduction).name, describe(test.x),
                             tuple_text(test.args.axis.list)));
    const ScopedOptions oracle(
        {.backend = Backend::Interp, .leaf_steps = test.random.among<std::optional<int64_t>>({{}, {}, 1, 2, 5, 9})});
    const auto expected = test.outcome();

    for (int attempt = 0; attempt < 4; ++attempt) {
      const ScopedOptions tiling(random_tiling(test.random));
      ASSERT_EQ(test.outcome(), expected);
      if (!expected.second.empty()) break;
      const KernelPlan plan = explain(test.reduction, test.x, test.args);
      ++templates[plan.template_name];
      loops.add(plan);
      if (attempt == 2 && test.random.one_in(2)) {
        const Spec out = random_layout(test.random, plan.result.dtype, plan.result.shape, false);
        test.args.out = test.arrays.emplace_back(guarded_array(out, test.random.one_in(2)));
      }
    }
  }
  for (const char* name : {"base", "group", "empty"}) EXPECT_GE(templates[name], count / 50) << name;
  EXPECT_EQ(loops.rarer_than(count / 350, {"along rows", "packed rows", "across outputs", "rowwise", "unrolled",
                                           "interleaved", "transposed"}),
            std::vector<std::string>());
}

/// The caches are so small that the arrays outgrow them, and the leaves so short that a tile has many.
TEST(CpuEquivalence, GivesTheInterpretersBitsInSeveralStreams) {
  const std::vector<Dims> shapes = {{40'003},    {3, 13'001}, {37, 1'100},  {5, 9, 901},
                                    {13'001, 3}, {2'501, 17}, {7, 180, 32}, {7, 140, 40}};
  const auto [first, count] = seeds_to_test(96);
  LoopFormCounts loops;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Case test(seed, shapes[seed % shapes.size()]);
    test.args.where = test.args.unless = {};
    SCOPED_TRACE(fmt::format("seed {}: {} of {} over {}", seed, info_of(test.reduction).name, describe(test.x),
                             tuple_text(test.args.axis.list)));
    const ScopedOptions oracle(
        {.backend = Backend::Interp, .leaf_steps = test.random.among<std::optional<int64_t>>({{}, 5, 9})});
    const auto expected = test.outcome();

    Options small = random_tiling(test.random);
    if (small.platform) small.platform->local_bytes = test.x.size() * bytes_of(test.x.dtype) / 32;
    const ScopedOptions tiling(small);
    ASSERT_EQ(test.outcome(), expected);
    if (expected.second.empty()) loops.add(explain(test.reduction, test.x, test.args));
  }
  EXPECT_EQ(loops.rarer_than(count / 48, {"2 streams", "4 streams"}), std::vector<std::string>());
}

TEST(CpuEquivalence, ConvertsEveryHalfAsTheInterpreterDoes) {
  std::vector<uint16_t> halves(1 << 16);
  std::vector<float> floats;
  Random random(1);
  for (size_t bits = 0; bits < halves.size(); ++bits) {
    halves[bits] = bits;
    // Ties for both kinds of half, and their neighbours.
    const auto low = random.among<uint32_t>({0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001});
    floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits << 16) | low));
  }
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    const auto converted = [&](Backend backend) {
      const ScopedOptions options({.backend = backend});
      const View narrow(halves.data(), Spec(half, {std::ssize(halves)}));
      return std::pair(element_bits(prod(narrow, {.axis = Axes::none(), .dtype = DType::Float32})),
                       element_bits(prod(floats, {.axis = Axes::none(), .dtype = half})));
    };
    EXPECT_TRUE(converted(Backend::Cpu) == converted(Backend::Interp)) << name_of(half);
  }
}

}  // namespace
}  // namespace tilefold
