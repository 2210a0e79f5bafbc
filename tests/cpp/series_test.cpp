#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::HasSubstr;
using testing::NanSensitiveDoubleEq;
using testing::Pointwise;
using testing::ThrowsMessage;

using Doubles = std::vector<double>;

constexpr double kGap = NAN;

auto has_values(const Doubles& expected) {
  const auto values = [](const Array& array) {
    return Doubles(static_cast<double*>(array.data), static_cast<double*>(array.data) + array.size());
  };
  return testing::ResultOf(values, Pointwise(NanSensitiveDoubleEq(), expected));
}

TEST(Series, WindowsSkipNaN) {
  const Doubles x = {1, 2, kGap, 4, 8};
  EXPECT_THAT(moving(Summary::Sum, x, 2), has_values({kGap, 3, kGap, kGap, 12}));
  EXPECT_THAT(moving(Summary::Max, x, 3, {.min_count = 1, .center = true}), has_values({2, 2, 4, 8, 8}));
  EXPECT_THAT(moving(Summary::Var, x, 2, {.min_count = 1, .ddof = 1}), has_values({kGap, 0.5, kGap, kGap, 8}));
  EXPECT_THAT([&] { moving(Summary::Sum, x, 6); }, ThrowsMessage<ValueError>(HasSubstr("move_sum: window is 6")));
}

TEST(Series, FillsAndDecays) {
  const Doubles x = {kGap, 2, kGap, kGap, 8};
  EXPECT_THAT(fill_gaps(x, {.limit = 1}), has_values({kGap, 2, 2, kGap, 8}));
  EXPECT_THAT(fill_gaps(x, {.reverse = true}), has_values({2, 2, 8, 8, 8}));
  EXPECT_THAT(move_exp_mean(x, 0.5), has_values({kGap, 2, 2, 2, 8.25 / 1.125}));
}

TEST(Series, GroupsAreCountedFromTheLabels) {
  const Doubles x = {1, 2, kGap, 4, 8};
  const std::vector<int8_t> labels = {2, 0, 0, 2, -1};
  EXPECT_THAT(grouped(Summary::Mean, x, labels), has_values({2, kGap, 2.5}));
  EXPECT_THAT([&] { grouped(Summary::Sum, x, labels, {.num_groups = 2}); },
              ThrowsMessage<ValueError>(HasSubstr("there is a label 2, and num_groups is 2")));
}

}  // namespace
}  // namespace tilefold
