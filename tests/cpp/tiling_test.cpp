#include <gtest/gtest.h>

#include <map>
#include <numeric>

#include "random_arrays.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilefold {
namespace {

using Fields = std::map<std::string, int64_t>;

Fields fields_of(const KernelPlan& plan) { return {plan.tiling_data.begin(), plan.tiling_data.end()}; }

/// With between `least` and `most` elements.
KernelPlan random_plan(Random& random, const Platform& platform, int64_t least, int64_t most) {
  for (;;) {
    Dims shape;
    ReduceArgs args{.axis = Axes::none()};
    double size = 1;
    for (int64_t axis = 0, rank = random.between(1, 5); axis < rank; ++axis) {
      shape.push_back(random.between(1, random.among({4, 70, 400, 10'000, 30'000'000})));
      size *= static_cast<double>(shape[axis]);
      if (random.one_in(2)) args.axis.list.push_back(axis);
    }
    if (size < static_cast<double>(least) || size > static_cast<double>(most)) continue;
    const Spec x(random.among({DType::Float16, DType::Float32, DType::Int32, DType::Int8}), shape);
    return explain(random.among({Reduction::Sum, Reduction::Var, Reduction::ArgMax}), x, args, platform);
  }
}

/// Walks the chunks of one kind as a kernel would, and counts the visits to each of its points.
std::vector<int> visits(const KernelPlan& plan, int64_t split, int64_t factor, int64_t loops) {
  int64_t inner = 1;
  int64_t points = 1;
  for (int64_t axis = split % 2; axis < std::ssize(plan.axis_shape); axis += 2) {
    points *= plan.axis_shape[axis];
    if (axis > split) inner *= plan.axis_shape[axis];
  }
  const int64_t extent = plan.axis_shape[split];
  const int64_t chunks = ceil_div(extent, factor);
  std::vector<int> counts(points);
  for (int64_t loop = 0; loop < loops; ++loop) {
    const int64_t first = loop % chunks * factor;
    for (int64_t i = first * inner; i < std::min(first + factor, extent) * inner; ++i)
      ++counts.at(loop / chunks * extent * inner + i);
  }
  return counts;
}

class Tilings : public testing::TestWithParam<const char*> {
 protected:
  static Platform platform() {
    const Platform named = Platform::named(GetParam());
    return named.is_cpu ? Platform{"cpu", 12, 1 << 20, 64, 64, 64, 0, 1 << 12, true} : named;
  }
};

TEST_P(Tilings, CoverEachElementOnce) {
  Random random(0);
  for (int i = 0; i < 150; ++i) {
    const KernelPlan plan = random_plan(random, platform(), 1, 300'000);
    SCOPED_TRACE(plan.to_string());
    Fields data = fields_of(plan);
    for (const std::string kind : {"a", "r"}) {
      const std::vector<int> counts =
          visits(plan, data[kind + "SplitIdx"], data[kind + "UbFactor"], data[kind + "LoopCntTotal"]);
      ASSERT_EQ(std::ranges::count(counts, 1), std::ssize(counts));
    }
    ASSERT_EQ(std::reduce(plan.core_tiles.begin(), plan.core_tiles.end()),
              data["aLoopCntTotal"] * data["rLoopCntTotal"]);
  }
}

TEST_P(Tilings, KeepToTheBudget) {
  Random random(0);
  int64_t groups = 0;
  for (int i = 0; i < 600; ++i) {
    const KernelPlan plan = random_plan(random, platform(), 1, int64_t{1} << 40);
    SCOPED_TRACE(plan.to_string());
    Fields data = fields_of(plan);
    ASSERT_LE(plan.local_bytes, platform().local_bytes);
    ASSERT_LE(data["usedCoreNum"], platform().cores);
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

TEST(GpuTiling, FillsTheCardAndKeepsToItsSharedMemory) {
  const Platform h100 = Platform::named("h100");
  Random random(0);
  for (int i = 0; i < 300; ++i) {
    const KernelPlan plan = random_plan(random, h100, 1 << 24, int64_t{1} << 34);
    SCOPED_TRACE(plan.to_string());
    Fields data = fields_of(plan);
    ASSERT_GE(data["aLoopCntTotal"] * std::max<int64_t>(data["rGroupCnt"], 1), 3 * h100.cores / 4);
    ASSERT_LE(plan.local_bytes, h100.local_bytes);
    ASSERT_EQ(plan.workspace_bytes > 0, plan.is_group);
    ASSERT_LE(plan.workspace_bytes, plan.bytes_read / 4);
  }
}

// The weak spots of Ascend's reference heuristics.

TEST(AscendTiling, UsesThreeQuartersOfTheCoresForAnyLargeReduction) {
  const auto [first, count] = seeds_to_test(1500);
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    const KernelPlan plan = random_plan(random, Platform::named("ascend950"), 1 << 24, 1 << 27);
    EXPECT_GE(fields_of(plan)["usedCoreNum"], 48) << plan.to_string();
  }
  for (int64_t rows = 1; rows <= 130; ++rows) {
    const int64_t length = ceil_div(1 << 24, rows);
    for (const auto& [shape, axis] :
         {std::pair(Dims{rows, length}, 1), {{length, rows}, 0}, {{rows, length / 3 + 1, 3}, 1}}) {
      const KernelPlan plan =
          explain(Reduction::Sum, Spec(DType::Float32, shape), {.axis = axis}, Platform::named("ascend950"));
      EXPECT_GE(fields_of(plan)["usedCoreNum"], 48) << plan.to_string();
    }
  }
}

TEST(AscendTiling, SpreadsASmallReductionToo) {
  const KernelPlan plan =
      explain(Reduction::Sum, Spec(DType::Float32, {256, 64}), {.axis = 1}, Platform::named("ascend950"));
  EXPECT_EQ(fields_of(plan)["usedCoreNum"], 64);
}

TEST(AscendTiling, ChecksWhatTheReferenceAssumes) {
  Random random(0);
  for (int i = 0; i < 1500; ++i) {
    const KernelPlan plan = random_plan(random, Platform::named("ascend950"), 1, int64_t{1} << 36);
    SCOPED_TRACE(plan.to_string());
    Fields data = fields_of(plan);
    const int64_t rows = std::ssize(plan.axis_shape) - 2;
    const std::string kind = rows % 2 == 0 ? "a" : "r";
    ASSERT_LE(data[kind + "SplitIdx"] == rows ? data[kind + "UbFactor"] : plan.axis_shape[rows], 4095);
    const int64_t outputs = data["aUbFactor"] * data["innerAProdAlign"];
    ASSERT_LE(ceil_log2(data["rLoopCntTotal"]) * ceil_align(outputs, 8) * 4, data["cacheBufUbSize"]);
    ASSERT_LE(plan.local_bytes, 248 << 10);
    ASSERT_LE(data["rGroupCnt"] * data["postBufSize"], plan.local_bytes);
    ASSERT_GE(data["preBufSize"], outputs * data["rUbFactorAlign"] * data["innerRProdAlign"] * 4);
  }
}

}  // namespace
}  // namespace tilefold
