#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kRows = 101;
constexpr int64_t kColumns = 7;

std::vector<float> counting() {
  std::vector<float> values(kRows * kColumns);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

float* row_of(const Array& array, int64_t row) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(array.data) + row * array.stride_bytes[0]);
}

void reverse_rows(Tile tile) {
  for (int64_t row = 0; row < tile[0].shape[0]; ++row)
    std::reverse_copy(row_of(tile[0], row), row_of(tile[0], row) + tile[0].shape[1], row_of(tile[1], row));
}

int scaled_row_sums(void* const* data, const int64_t* shapes, const int64_t* strides, const int64_t* /*ranks*/) {
  for (int64_t row = 0; row < shapes[0]; ++row) {
    const float* first = static_cast<const float*>(data[0]) + row * strides[0];
    static_cast<float*>(data[2])[row] = std::accumulate(first, first + shapes[1], 0.0F) * *static_cast<float*>(data[1]);
  }
  return 0;
}

TEST(Custom, RunsBetweenTheStepsOfAFusedFunction) {
  const ScopedOptions options({.threads = 4});
  const CustomOp reversed("ij->ij", reverse_rows, {.reduction = "j"});
  const auto formula = fuse([&](const Tensor& x) { return reversed(x + 1)[0] * 2; });
  const std::vector<float> values = counting();
  const View x(values, {kRows, kColumns});

  const Array result = formula(x);
  for (int64_t i = 0; i < kRows; ++i) EXPECT_EQ(result.item<float>({i, 0}), 2 * kColumns * (i + 1));
  const std::vector<KernelPlan> plans = formula.explain({x});
  ASSERT_EQ(plans.size(), 1);
  EXPECT_EQ(plans[0].sub_blocks, 4);
  EXPECT_EQ(formula.explain({x}, Platform::named("ascend950"))[0].sub_blocks, 2);
}

TEST(Custom, TakesACFunctionAndAScalar) {
  const CustomOp sums("ij,->i", scaled_row_sums, {.reduction = "j", .in_dtypes = {DType::Float32}});
  const std::vector<float> values = counting();
  const Array result = sums(View(values, {kRows, kColumns}), 2)[0];
  for (int64_t i = 0; i < kRows; ++i) EXPECT_EQ(result.item<float>({i}), 2 * (49 * i + 21));
}

TEST(Custom, WhatABodyThrowsReachesTheCaller) {
  const ScopedOptions options({.threads = 4});
  std::atomic<bool> fails = true;
  const CustomOp op("ij->ij", [&](Tile tile) { fails ? throw std::out_of_range("mine") : reverse_rows(tile); },
                    {.reduction = "j"});
  const std::vector<float> values = counting();
  const View x(values, {kRows, kColumns});
  EXPECT_THAT([&] { op(x); }, ThrowsMessage<std::out_of_range>("mine"));
  fails = false;
  EXPECT_EQ(op(x)[0].item<float>({1, 0}), 13);
}

TEST(Custom, CheckingFindsAMissingReduction) {
  const CustomOp op("ij->ij", reverse_rows, {.name = "reversed", .check = true});
  const std::vector<float> values = counting();
  EXPECT_THAT([&] { op(View(values, {kRows, kColumns})); }, ThrowsMessage<ValueError>(HasSubstr("once 'j' is split")));
}

}  // namespace
}  // namespace tilefold
