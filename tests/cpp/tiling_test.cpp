#include <gtest/gtest.h>

#include <map>

#include "random_arrays.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilefold {
namespace {

KernelPlan random_plan(Random& random, const Platform& platform) {
  Dims shape;
  ReduceArgs args{.axis = Axes::none()};
  for (int64_t axis = 0, rank = random.between(1, 4); axis < rank; ++axis) {
    shape.push_back(random.between(1, random.among({4, 40, 400, 10000})));
    if (random.one_in(2)) args.axis.list.push_back(axis);
  }
  const Spec x(random.among({DType::Float16, DType::Float32, DType::Int32}), shape);
  return explain(random.among({Reduction::Sum, Reduction::Var, Reduction::ArgMax}), x, args, platform);
}

/// The product of every second extent in a range of axes.
int64_t extents_between(const KernelPlan& plan, int64_t first, int64_t end) {
  int64_t product = 1;
  for (int64_t axis = first; axis < end; axis += 2) product *= plan.axis_shape[axis];
  return product;
}

class Tilings : public testing::TestWithParam<const char*> {};

TEST_P(Tilings, CoverTheArrayWithinTheBudget) {
  Platform platform = Platform::named(GetParam());
  if (platform.is_cpu) platform = {"cpu", 12, 1 << 20, 64, 64, 64, 0, 1 << 18, true};
  Random random(0);
  int64_t groups = 0;
  for (int i = 0; i < 400; ++i) {
    const KernelPlan plan = random_plan(random, platform);
    SCOPED_TRACE(plan.to_string());
    std::map<std::string, int64_t> data(plan.tiling_data.begin(), plan.tiling_data.end());
    const int64_t a = data["aSplitIdx"];
    const int64_t r = data["rSplitIdx"];
    ASSERT_EQ(data["aLoopCntTotal"], extents_between(plan, 0, a) * ceil_div(plan.axis_shape[a], data["aUbFactor"]));
    ASSERT_EQ(data["rLoopCntTotal"], extents_between(plan, 1, r) * ceil_div(plan.axis_shape[r], data["rUbFactor"]));
    ASSERT_LE(plan.local_bytes, platform.local_bytes);
    ASSERT_LE(data["usedCoreNum"], platform.cores);
    ASSERT_EQ(plan.workspace_bytes > 0, plan.is_group);
    if (plan.is_group) {
      ++groups;
      ASSERT_GE(data["rGroupCnt"], 2);
      ASSERT_LE(data["rGroupCnt"], data["rLoopCntTotal"]);
    } else {
      const int64_t small_cores = data["usedCoreNum"] - data["aBigCoreCnt"];
      ASSERT_EQ(data["aBigCoreCnt"] * data["aBigCoreLoopCnt"] + small_cores * data["aSmallCoreLoopCnt"],
                data["aLoopCntTotal"]);
    }
  }
  EXPECT_GT(groups, 10);
}

INSTANTIATE_TEST_SUITE_P(Platforms, Tilings, testing::Values("host", "ascend910b", "ascend950"));

}  // namespace
}  // namespace tilefold
