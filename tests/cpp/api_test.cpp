#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

TEST(Api, ReducesRangesAndPointers) {
  const std::vector<int16_t> values = {1, 2, 3, 4, 5, 9};
  EXPECT_EQ(sum(values).item<int64_t>(), 24);
  EXPECT_EQ(argmax(std::span(values).first(3)).item<int64_t>(), 2);
  const Array means = mean({values.data(), {2, 3}}, {.axis = -1, .keepdims = true});
  EXPECT_EQ(means.shape, Dims({2, 1}));
  EXPECT_EQ(means.item<double>({1, 0}), 6);
  EXPECT_EQ(max(means).item<double>(), 6);
}

TEST(Api, TakesWhereOutAndInitial) {
  const std::array<float, 4> values = {1, 2, 3, 4};
  const std::array<bool, 2> where = {true, false};
  std::array<float, 2> out = {};
  sum({values, {2, 2}}, {.axis = 1, .where = where, .out = out, .initial = 0.5});
  EXPECT_THAT(out, testing::ElementsAre(1.5, 3.5));
}

TEST(Api, ReadsADLTensor) {
  std::array<float, 7> values = {-1, 1, 2, 3, 4, 5, 6};
  std::array<int64_t, 2> shape = {3, 2};
  std::array<int64_t, 2> strides = {1, 3};
  DLTensor tensor{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)};
  EXPECT_EQ(sum(tensor, {.axis = 1}).item<float>({0}), 3);
  tensor.strides = strides.data();
  EXPECT_EQ(sum(tensor, {.axis = 1}).item<float>({0}), 5);
  tensor.dtype.lanes = 4;
  EXPECT_THROW(sum(tensor), TypeError);
  tensor.dtype.lanes = 1;
  tensor.device.device_type = kDLOpenCL;
  EXPECT_THROW(sum(tensor), TypeError);
  tensor.device = {kDLCUDA, 3};
  EXPECT_EQ(View(tensor).device.ordinal, 3);
  EXPECT_THROW(Array(tensor).item<float>({0, 0}), TypeError);
  // As CuPy gives a stride of -1.
  strides[0] = (int64_t{1} << 62) - 1;
  EXPECT_EQ(View(tensor).stride_bytes[0], -4);
}

TEST(Api, RefusesMisuse) {
  const std::vector<float> values(6);
  EXPECT_THAT([&] { tilefold::max(values, {.axis = 1}); },
              testing::ThrowsMessage<AxisError>(testing::StartsWith("max: ")));
  EXPECT_THROW(tilefold::max(values, {.correction = 1}), TypeError);
  EXPECT_THROW(View(values, {2, 4}), ValueError);
  EXPECT_THROW(sum(values).item<double>(), TypeError);
  EXPECT_THROW(sum(values).item<float>({0}), ValueError);
  EXPECT_THROW(set_options({.threads = 0}), ValueError);
}

}  // namespace
}  // namespace tilefold
