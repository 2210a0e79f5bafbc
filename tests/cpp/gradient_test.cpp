#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

using Doubles = std::vector<double>;

auto is_near(const Doubles& expected) {
  const auto values = [](const Array& array) {
    return Doubles(static_cast<double*>(array.data), static_cast<double*>(array.data) + array.size());
  };
  return testing::ResultOf(values, Pointwise(DoubleNear(1e-12), expected));
}

Tensor weighted_cubes(const Tensor& x, const Tensor& w) { return sum(x * x * x * w); }

TEST(Gradient, IsForTheFirstArgumentOrThoseNamed) {
  const Doubles x = {1, 2, 3};
  const Doubles w = {2, 1, -1};
  EXPECT_THAT(fuse(grad(weighted_cubes))(x, w), is_near({6, 12, -27}));
  const auto [value, for_w, for_x] = fuse(value_and_grad<1, 0>(weighted_cubes))(x, w);
  EXPECT_THAT(value, is_near({-17}));
  EXPECT_THAT(for_w, is_near({1, 8, 27}));
  EXPECT_THAT(for_x, is_near({6, 12, -27}));
}

TEST(Gradient, CanBeDifferentiatedAgainAndStopped) {
  const Doubles x = {1, 2, 3};
  const auto slope = grad([](const Tensor& t) { return sum(t * t * t); });
  EXPECT_THAT(fuse(grad([&](const Tensor& t) { return sum(slope(t)); }))(x), is_near({6, 12, 18}));
  EXPECT_THAT(fuse(grad([](const Tensor& t) { return sum(t * stop_gradient(t)); }))(x), is_near(x));
}

TEST(Gradient, PullsACotangentBackThroughAScan) {
  const auto pulled = fuse([](const Tensor& x, const Tensor& cotangent) {
    return vjp([](const Tensor& t) { return cumprod(t); }, x).second(cotangent)[0];
  });
  EXPECT_THAT(pulled(Doubles{2, 0, 3}, Doubles{1, 1, 1}), is_near({1, 8, 0}));
}

TEST(Gradient, NeedsOneFloat) {
  EXPECT_THROW(fuse(grad([](const Tensor& t) { return t * 2; }))(Doubles{1, 2}), TypeError);
  EXPECT_THROW(fuse(grad([](const Tensor& t) { return mean(t); }))(std::vector{1, 2}), TypeError);
}

void negate(Tile tile) {
  for (int64_t i = 0; i < tile[0].shape[0]; ++i) static_cast<double*>(tile[1].data)[i] = -tile[0].item<double>({i});
}

TEST(Gradient, OfACustomOperationIsTheOneItDeclares) {
  const auto gradient_through = [](const CustomOp& operation) {
    return fuse(grad([&](const Tensor& t) { return sum(operation(t)[0] * t); }))(Doubles{1, 2});
  };
  const auto negated = [](const Tensors& /*inputs*/, const Tensors& /*results*/, const Tensors& cotangents) {
    return std::vector<std::optional<Tensor>>{-cotangents[0]};
  };
  EXPECT_THAT(gradient_through(CustomOp("i->i", negate, {.gradient = negated})), is_near({-2, -4}));
  EXPECT_THAT([&] { gradient_through(CustomOp("i->i", negate, {.name = "negate"})); },
              ThrowsMessage<TypeError>(HasSubstr("negate has no gradient")));
}

}  // namespace
}  // namespace tilefold
