// The rules and examples of Ascend's reduction templates.

#include "backend/plan/vector_functions.h"

#include <gmock/gmock.h>

#include <numeric>

#include "scalar/builder.h"

namespace tilefold {
namespace {

using testing::ElementsAre;

/// Over `arrays` operands, and then one scalar.
Sweep sweep_of(int64_t arrays, const std::function<Values(const Values&)>& body, DType first = DType::Float32) {
  Sweep sweep;
  std::vector<DType> params(arrays + 1, DType::Float32);
  params[0] = first;
  for (int64_t i = 0; i <= arrays; ++i)
    sweep.sources.push_back({i < arrays ? Source::Kind::Operand : Source::Kind::Scalar, i});
  sweep.body = build_function(params, body);
  return sweep;
}

std::vector<size_t> lengths(const VectorFunctions& functions) {
  std::vector<size_t> all(functions.chains.size());
  std::ranges::transform(functions.chains, all.begin(), &std::vector<int>::size);
  return all;
}

VectorFunctions on_ascend(const Sweep& sweep, std::optional<int64_t> most_buffers = {}) {
  return partition(sweep, Platform::named("ascend950"), most_buffers);
}

Sweep sum_of(int64_t terms) {
  return sweep_of(terms, [&](const Values& v) { return Values{std::accumulate(v.begin() + 1, v.end() - 1, v[0])}; });
}

TEST(VectorFunctions, CastSquareAddMulIsOneChainWithTwoBuffers) {
  const auto body = [](const Values& v) {
    const Value wide = cast(v[0], DType::Float32);
    return Values{(wide * wide + v[1]) * 3};
  };
  const VectorFunctions functions = on_ascend(sweep_of(1, body, DType::Float16));
  EXPECT_THAT(lengths(functions), ElementsAre(4));
  EXPECT_EQ(functions.peak_buffers, 2);
}

TEST(VectorFunctions, ASumOfFourTakesFiveFourOrThreeBuffers) {
  EXPECT_EQ(on_ascend(sum_of(4)).unfused_peak_buffers, 3);
  EXPECT_THAT(lengths(on_ascend(sum_of(4))), ElementsAre(3));
  EXPECT_EQ(on_ascend(sum_of(4)).peak_buffers, 5);
  EXPECT_THAT(lengths(on_ascend(sum_of(4), 4)), ElementsAre(2, 1));
  EXPECT_EQ(on_ascend(sum_of(4), 4).peak_buffers, 4);
  EXPECT_THAT(lengths(on_ascend(sum_of(4), 3)), ElementsAre(1, 1, 1));
}

TEST(VectorFunctions, KeepAtMostThreeBuffersMoreThanUnfused) {
  EXPECT_THAT(lengths(on_ascend(sum_of(8))), ElementsAre(4, 3));
  EXPECT_EQ(on_ascend(sum_of(8)).peak_buffers, 6);
}

TEST(VectorFunctions, TakeTheirLongestChainFromThePlatform) {
  const Sweep sweep = sweep_of(1, [](const Values& v) {
    Value x = v[0];
    for (int i = 0; i < 16; ++i) x = x * v[1];
    return Values{x};
  });
  EXPECT_THAT(lengths(on_ascend(sweep)), ElementsAre(7, 7, 2));
  EXPECT_THAT(lengths(partition(sweep, Platform::named("host"))), ElementsAre(16));
  EXPECT_THAT(lengths(partition(sweep, {.max_chain = 10})), ElementsAre(10, 6));
}

TEST(VectorFunctions, ASecondConsumerCostsABufferButDoesNotBreakTheChain) {
  const VectorFunctions functions = on_ascend(sweep_of(1, [](const Values& v) {
    const Value raw = v[0] / v[1];
    return Values{raw, abs(raw) + 1};
  }));
  EXPECT_THAT(lengths(functions), ElementsAre(3));
  EXPECT_EQ(functions.peak_buffers, 3);
}

TEST(VectorFunctions, AnOperationOffTheWhitelistStandsAlone) {
  const auto body = [](const Values& v) { return Values{apply(Op::Exp, {apply(Op::Tanh, {v[0] * 2 + 1})}) - 1}; };
  EXPECT_THAT(lengths(on_ascend(sweep_of(1, body))), ElementsAre(2, 1, 2));
}

TEST(VectorFunctions, SplitAtTheWidestFork) {
  const Sweep sweep = sweep_of(3, [](const Values& v) {
    const Value fork = (v[0] + v[1]) * 2;
    const Value first = fork + v[2];
    const Value second = fork - 1;
    return Values{first, second, fork * 3};
  });
  EXPECT_THAT(lengths(on_ascend(sweep)), ElementsAre(5));
  EXPECT_EQ(on_ascend(sweep).peak_buffers, 6);
  EXPECT_THAT(lengths(on_ascend(sweep, 5)), ElementsAre(2, 3));
}

}  // namespace
}  // namespace tilefold
