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

/// A range over six elements, as most matrix classes are.
struct Elements {
  const float* begin() const { return values.data(); }
  const float* end() const { return values.data() + values.size(); }
  std::array<float, 6> values = {1, 2, 3, 4, 5, 6};
};
struct WithRows : Elements {
  int rows() const;
};
struct WithFields : Elements {
  int n_rows = 2;
};
struct WithShape : Elements {
  const size_t* shape() const;
};
struct WithTwoIndices : Elements {
  float operator()(int row, int column) const;
};
struct WithLayout : WithTwoIndices {
  const std::vector<size_t>& shape() const { return extents; }
  const std::vector<int>& strides() const { return steps; }
  std::vector<size_t> extents = {2, 3};
  std::vector<int> steps = {3, 1};
};

template <class... Matrices>
constexpr bool kAreRefused = (!(std::convertible_to<Matrices, View> || std::convertible_to<Matrices, Argument>) && ...);
static_assert(kAreRefused<WithRows, const WithFields&, WithShape&, WithTwoIndices>);
static_assert(!kAreRefused<Elements>);

TEST(Api, AMatrixThatIsARangeKeepsItsAxes) {
  WithLayout matrix;
  EXPECT_EQ(sum(matrix, {.axis = 0}).item<float>({0}), 5);
  matrix.steps = {1, 2};
  EXPECT_EQ(sum(matrix, {.axis = 0}).item<float>({0}), 3);
  matrix.steps = {12, 4};
  EXPECT_THROW(sum(matrix), ValueError);
  EXPECT_EQ(sum(View(WithRows(), {2, 3}), {.axis = 0}).item<float>({0}), 5);
}

template <class Args>
concept TakesTwoByPosition = requires { Args{0, 1}; } || requires { Args{{}, true}; };

template <class... Args>
constexpr bool kAreByName = (!TakesTwoByPosition<Args> && ...);
static_assert(kAreByName<ReduceArgs, TensorReduceArgs, ScanArgs, TensorScanArgs, BasicRecurrenceArgs<Tensor>, MoveArgs,
                         GroupArgs, BasicFillArgs<int64_t>, BasicDecayArgs<double>, MoveReduceArgs, SoftmaxArgs<Tensor>,
                         NormArgs<Tensor, Tensor>>);
static_assert(!kAreByName<TuneArgs>);

TEST(Api, AViewKeepsATemporaryAlive) {
  const std::vector<float> values = {1, 2, 3, 4};
  const View sums = cumsum(values);
  const MutableView products = cumprod(values);
  const View vector = std::vector<float>{5, 6, 7, 8};
  const View square(std::array<float, 4>{1, 1, 2, 2}, {2, 2});
  const ReduceArgs odd{.where = std::array{true, false, true, false}};
  const std::vector<Argument> arguments = {cummax(values), std::vector<float>{9, 9, 9, 9}};
  const Array written = cumsum(values, {}, std::vector<float>(4));
  // These would take the place of any that had been freed.
  const std::array others = {cummin(values), cummin(values), cummin(values)};
  const std::vector<std::vector<float>> zeros(4, std::vector<float>(4));

  EXPECT_EQ(sum(sums).item<float>(), 20);
  EXPECT_EQ(sum(products).item<float>(), 33);
  EXPECT_EQ(sum(vector, odd).item<float>(), 12);
  EXPECT_EQ(sum(square, {.axis = 1}).item<float>({1}), 4);
  EXPECT_EQ(sum(std::get<View>(arguments[0].value)).item<float>(), 10);
  EXPECT_EQ(sum(std::get<View>(arguments[1].value)).item<float>(), 36);
  EXPECT_EQ(sum(written).item<float>(), 20);
  EXPECT_EQ(View(values).data, values.data());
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
