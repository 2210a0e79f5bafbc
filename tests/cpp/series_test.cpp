#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <span>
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

TEST(Series, OrderStatisticsAndMomentsOverEveryDomain) {
  const Doubles x = {4, 1, kGap, 9, 2};
  const Doubles y = {8, 2, 0, 18, 4};
  const std::vector<int8_t> labels = {0, 1, 0, 0, 1};
  EXPECT_THAT(median(x), has_values({kGap}));
  EXPECT_THAT(nanmedian(x), has_values({3}));
  EXPECT_THAT(nanquantile(x, Doubles{0, 0.5}, {.with = {.method = QuantileMethod::Higher}}), has_values({1, 4}));
  EXPECT_THAT(percentile(y, 25), has_values({2}));
  EXPECT_THAT(nancorrelation(x, y), has_values({1}));
  EXPECT_THAT(kurtosis(Doubles{1, 3}, {.with = {.fisher = false}}), has_values({1}));
  EXPECT_THAT(moving(Summary::Quantile, x, 3, {.min_count = 2, .with = {.q = 0.5}}),
              has_values({kGap, 2.5, 2.5, 5, 5.5}));
  EXPECT_THAT(decaying(Summary::Sum, x, 0.5), has_values({4, 3, 1.5, 9.75, 6.875}));
  EXPECT_THAT(grouped(Summary::Cov, x, labels, {.with = {.y = y}}), has_values({25, 1}));
  EXPECT_THAT(group_cumsum(x, labels), has_values({4, 1, kGap, 13, 3}));
  EXPECT_THAT(nancummax(x), has_values({4, 4, 4, 9, 9}));
  EXPECT_THAT([&] { moving(Summary::Cov, x, 2); }, ThrowsMessage<TypeError>(HasSubstr("a cov needs y")));
  EXPECT_THAT([&] { decaying(Summary::Median, x, 0.5); }, ThrowsMessage<TypeError>(HasSubstr("order statistics")));
}

TEST(Series, SortsAreStableAndFuse) {
  const Doubles x = {4, kGap, 1, 4};
  EXPECT_THAT(sort(x), has_values({1, 4, 4, kGap}));
  const auto [values, positions] = top_k(x, 3);
  EXPECT_THAT(values, has_values({kGap, 4, 4}));
  EXPECT_THAT(std::span(static_cast<int64_t*>(positions.data), 3), testing::ElementsAre(1, 0, 3));
  const auto deviations = fuse([](const Tensor& t) { return sort(abs(t - nanmedian(t)), {.descending = true}); });
  EXPECT_THAT(deviations(x), has_values({kGap, 3, 0, 0}));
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
