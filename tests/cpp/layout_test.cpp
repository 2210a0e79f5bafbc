#include <gmock/gmock.h>

#include "random_arrays.h"
#include "shape/canonical.h"
#include "shape/memory.h"
#include "support/text.h"

namespace tilefold {
namespace {

Space space_of(const Spec& x, const Axes& axes) {
  const Dims strides = x.stride_bytes;
  return {x.shape, normalize_axes(axes, x.rank()), {strides}, {strides}};
}

Spec dense(const Dims& shape) { return {DType::Int8, shape}; }

std::string canonical(const Space& space) {
  const Layout layout = canonicalize(space);
  return layout.pattern() + ' ' +
         comma_separated(layout.axes, [](const Axis& axis) { return std::to_string(axis.extent); });
}

TEST(Axes, AreCheckedForRangeBeforeRepeats) {
  EXPECT_EQ(list_of(normalize_axes({-1, 0}, 3)), Dims({0, 2}));
  EXPECT_THROW(normalize_axes({0, 0, 3}, 3), AxisError);
  EXPECT_THROW(normalize_axes({2, -1}, 3), ValueError);
  EXPECT_TRUE(normalize_axes(Axes::none(), 3).none());
}

TEST(Overlap, IsExactForRandomViewsOfOneBuffer) {
  Random random(0);
  std::array<std::byte, 1024> buffer{};
  const auto random_view = [&] {
    const Dims shape = {random.between(1, 4), random.between(1, 4)};
    const Spec spec(random.among({DType::Int8, DType::Int32}), shape,
                    {random.between(-40, 40), random.between(-40, 40)});
    return View(buffer.data() + random.between(490, 530), spec);
  };
  const auto bytes_in = [&](const View& view) {
    std::bitset<1024> bytes;
    const int64_t first = static_cast<const std::byte*>(view.data) - buffer.data();
    for (int64_t i = 0; i < view.size(); ++i) {
      const int64_t at = first + i / view.shape[1] * view.stride_bytes[0] + i % view.shape[1] * view.stride_bytes[1];
      for (int64_t byte = 0; byte < bytes_of(view.dtype); ++byte) bytes.set(at + byte);
    }
    return bytes;
  };
  int64_t interleaved = 0;
  for (int i = 0; i < 5000; ++i) {
    const View a = random_view();
    const View b = random_view();
    ASSERT_EQ(may_share_bytes(a, b), (bytes_in(a) & bytes_in(b)).any()) << i;
    if (may_overlap(a, b) && !may_share_bytes(a, b)) ++interleaved;
  }
  EXPECT_GT(interleaved, 500);
}

TEST(Canonical, GivesTheTemplatesGoldens) {
  EXPECT_EQ(canonical(space_of(dense({2, 3, 4, 5, 6}), {1, 3})), "ARARA 2, 3, 4, 5, 6");
  EXPECT_EQ(canonical(space_of(dense({1, 1, 1}), {0, 1, 2})), "AR 1, 1");
  EXPECT_EQ(canonical(space_of(dense({8, 16, 7, 7}), {0, 2, 3})), "ARAR 1, 8, 16, 49");
  EXPECT_EQ(canonical(space_of(dense({5, 1, 9}), 1)), "ARA 1, 1, 45");
}

TEST(Canonical, PutsEmptyABeforeEmptyR) {
  EXPECT_EQ(canonicalize(space_of(dense({0, 0, 4}), 1)).emptiness, Emptiness::EmptyA);
  const Layout layout = canonicalize(space_of(dense({3, 0, 4}), 1));
  EXPECT_EQ(layout.emptiness, Emptiness::EmptyR);
  EXPECT_EQ(layout.output_count, 12);
}

TEST(Canonical, FollowsMemoryRatherThanIndices) {
  EXPECT_EQ(canonical(space_of({DType::Int8, {5, 7}, {1, 5}}, 1)), "ARA 1, 7, 5");
  EXPECT_EQ(canonical(space_of({DType::Int8, {5, 7}, {1, 5}}, {})), "AR 1, 35");
  EXPECT_EQ(canonical(space_of({DType::Int8, {5, 7}, {-7, -1}}, {})), "AR 1, 35");
}

TEST(Canonical, MergesOnlyWhatEveryOperandStepsThroughEvenly) {
  EXPECT_EQ(canonical(space_of({DType::Int8, {5, 7}, {8, 1}}, {})), "ARAR 1, 5, 1, 7");
  Space masked = space_of(dense({5, 7}), {});
  masked.element_strides.push_back({0, 1});
  masked.output_strides.push_back({0, 0});
  EXPECT_EQ(canonical(masked), "ARAR 1, 5, 1, 7");
}

TEST(Canonical, KeepsPositionsRowMajorInATransposedArray) {
  Space space = space_of({DType::Int8, {5, 7}, {1, 5}}, {});
  space.tracks_position = true;
  const Layout layout = canonicalize(space);
  ASSERT_EQ(layout.pattern(), "ARAR");
  EXPECT_EQ(layout.axes[1].position_stride, 1);
  EXPECT_EQ(layout.axes[3].position_stride, 7);
}

TEST(Overlap, IsFoundThroughNegativeStrides) {
  std::array<float, 8> data = {};
  const View reversed_half(&data[3], {DType::Float32, {4}, {-4}});
  EXPECT_TRUE(may_overlap(reversed_half, {data.data(), {1}}));
  EXPECT_FALSE(may_overlap(reversed_half, {&data[4], {4}}));
  EXPECT_FALSE(may_overlap(reversed_half, {data.data(), {0}}));
}

TEST(Overlap, WithinOneArray) {
  EXPECT_FALSE(may_overlap_itself({DType::Float32, {3, 4}, {-4, 12}}));
  EXPECT_TRUE(may_overlap_itself({DType::Float32, {3, 4}, {4, 8}}));
  EXPECT_TRUE(may_overlap_itself({DType::Float32, {2}, {3}}));
}

}  // namespace
}  // namespace tilefold
