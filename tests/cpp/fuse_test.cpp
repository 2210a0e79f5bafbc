#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "runtime/files.h"
#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> floats(const Array& array) {
  const auto* first = static_cast<const float*>(array.data);
  return {first, first + array.size()};
}

TEST(Fuse, TracesAPureFunctionOnceForAnySizeAndNumber) {
  int traces = 0;
  const auto centre = fuse(
      [&](const Tensor& x, const Tensor& scale) {
        ++traces;
        return (x - sum(x) / x.extent(0)) * scale;
      },
      "centre", Tracing::Once);
  EXPECT_THAT(floats(centre(std::vector<float>{1, 3}, 2.0)), ElementsAre(-2, 2));
  EXPECT_THAT(floats(centre(std::vector<float>{1, 2, 3}, 0.5)), ElementsAre(-0.5, 0, 0.5));
  EXPECT_EQ(traces, 1);
}

TEST(Fuse, SeesChangesToWhatItCaptured) {
  double rate = 1;
  const auto scale = fuse([&](const Tensor& x) { return x * rate; });
  EXPECT_THAT(floats(scale(std::vector<float>{1, 3})), ElementsAre(1, 3));
  rate = 0.5;
  EXPECT_THAT(floats(scale(std::vector<float>{1, 3})), ElementsAre(0.5, 1.5));
}

TEST(Fuse, TracesAgainWhenAValueThatWasAskedForDiffers) {
  const auto total =
      fuse([](const Tensor& x, const Tensor& axis) { return sum(x, {.axis = std::get<int64_t>(axis.value())}); },
           "total", Tracing::Once);
  const std::vector<float> values = {1, 2, 3, 4};
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(floats(total(View(values, {2, 2}), 0)), ElementsAre(4, 6));
    EXPECT_THAT(floats(total(View(values, {2, 2}), 1)), ElementsAre(3, 7));
  }
}

TEST(Fuse, GivesSeveralResultsFromOneKernelAndCallsAnother) {
  const auto twice = fuse([](const auto& x) { return x * 2; });
  const auto range = fuse([&](const Tensor& x) { return std::tuple(min(twice(x)), max(twice(x))); });
  std::vector<float> values = {3, -1, 2};
  const auto [least, most] = range(values);
  EXPECT_EQ(least.item<float>(), -2);
  EXPECT_EQ(most.item<float>(), 6);
  const std::vector<KernelPlan> plans = range.explain({Spec(DType::Float32, {1000})}, Platform::named("ascend950"));
  ASSERT_EQ(plans.size(), 1);
  EXPECT_EQ(plans[0].bytes_read, 4000);
  twice.into({values}, {values});
  EXPECT_THAT(values, ElementsAre(6, -2, 4));
}

TEST(Fuse, NormalisesArrays) {
  const std::vector<float> values = {0, std::log(3.0F)};
  const std::array<bool, 2> mask = {true, false};
  const std::vector<float> weight = {2, 3};
  EXPECT_THAT(floats(softmax(values)), ElementsAre(FloatEq(0.25), FloatEq(0.75)));
  EXPECT_THAT(floats(log_softmax(values, {.where = mask})), ElementsAre(0, -INFINITY));
  EXPECT_THAT(floats(layer_norm(values, {.bias = weight, .eps = 0})), ElementsAre(FloatEq(1), FloatEq(4)));
  EXPECT_THAT(floats(rms_norm(values, {.weight = weight, .eps = 0})),
              ElementsAre(0, FloatEq(3 * std::numbers::sqrt2_v<float>)));
  EXPECT_FLOAT_EQ(logsumexp(values).item<float>(), std::log(4.0F));
}

TEST(Fuse, EmitsAProjectThatPassesOnTheModel) {
  const TemporaryDirectory directory;
  const auto scaled = fuse([](const Tensor& x, const Tensor& gain) { return sum(x, {.axis = 1}) * gain; }, "scaled");
  scaled.emit(
      {Spec(DType::Float32, {4, 9}), 2.0},
      {.directory = directory.path(), .dtypes = {DType::Float16, DType::Float32}, .argument_names = {"x", "gain"}});
  EXPECT_THAT(read_file(directory.path() / "scaled_tiling.h"), HasSubstr("gainAttr = 2"));
  const Simulation simulation = simulate(directory.path(), {"5", "100"});
  EXPECT_EQ(simulation.status, 0);
  EXPECT_EQ(simulation.launches.size(), 2);
}

TEST(Fuse, RefusesMisuse) {
  Tensors escaped;
  const auto add = fuse([&](const Tensor& a, const Tensor& b) { return escaped.emplace_back(a + b); }, "add");
  EXPECT_THAT([&] { add(std::vector<float>(2), std::vector<float>(3)); },
              ThrowsMessage<ValueError>(HasSubstr("add: the shapes (2,) and (3,)")));
  EXPECT_THROW(add(Spec(DType::Float32, {2}), 1), TypeError);
  EXPECT_FALSE(fuse([](const Tensor& flag) { return ~flag; })(true).item<bool>());
  add(std::vector<float>(2), 1);
  EXPECT_THROW(exp(escaped[0]), TypeError);
  EXPECT_THAT([&] { fuse([&](const Tensor& x) { return x + escaped[0]; })(1); },
              ThrowsMessage<TypeError>(HasSubstr("outside the call")));
}

}  // namespace
}  // namespace tilefold
