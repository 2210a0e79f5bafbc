// The C++ counterparts of NumPy's array functions, on values that can be checked by hand.

#include <gmock/gmock.h>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

/// Applies a formula to the vector 1, 4, 2, 8.
std::vector<double> of_sample(const std::function<Tensor(const Tensor&)>& formula) {
  const std::vector<double> sample = {1, 4, 2, 8};
  const DynamicFused fused(
      [&](const Tensors& t) { return Tensors{astype(reshape(formula(t[0]), {-1}), DType::Float64)}; });
  const std::vector<Argument> arguments = {View(sample.data(), {4})};
  const Array result = fused(arguments)[0];
  const auto* first = static_cast<const double*>(result.data);
  return {first, first + result.size()};
}

Tensor square_of(const Tensor& x) { return reshape(x, {2, 2}); }

TEST(Arrays, AreBuiltFromOthers) {
  EXPECT_THAT(of_sample([](auto& x) { return concatenate({-slice(x, 0, 2), x}); }), ElementsAre(-2, -8, 1, 4, 2, 8));
  EXPECT_THAT(of_sample([](auto& x) { return pad(x, 0, {2, 1, Padding::Reflect}); }), ElementsAre(2, 4, 1, 4, 2, 8, 2));
  EXPECT_THAT(of_sample([](auto& x) { return roll(x, 1, 0); }), ElementsAre(8, 1, 4, 2));
  EXPECT_THAT(of_sample([](auto& x) { return sliding_windows(x, 3, 0); }), ElementsAre(1, 4, 2, 4, 2, 8));
  EXPECT_THAT(of_sample([](auto& x) { return with_part(x, {{1, 3}}, 0); }), ElementsAre(1, 0, 0, 8));
  EXPECT_THAT(of_sample([](auto& x) { return gradient(x, 0); }), ElementsAre(3, 0.5, 2, 6));
  EXPECT_THAT(of_sample([](auto& x) { return trapezoid(x); }), ElementsAre(10.5));
}

TEST(Arrays, AreIndexedAndCounted) {
  EXPECT_THAT(of_sample([](auto& x) { return take(x, arange(3) - 1, 0); }), ElementsAre(8, 1, 4));
  EXPECT_THAT(of_sample([](auto& x) { return scatter(x, {{arange(4) % 2}, {0}}, x, Update::Add); }),
              ElementsAre(4, 16, 2, 8));
  EXPECT_THAT(of_sample([](auto& x) { return searchsorted(arange(3) * 2, x); }), ElementsAre(1, 2, 1, 3));
  EXPECT_THAT(of_sample([](auto& x) { return interp(x, arange(2) * 4, arange(2)); }), ElementsAre(0.25, 1, 0.5, 1));
  EXPECT_THAT(of_sample([](auto& x) { return histogram(x, {2, {{0, 8}}}).counts; }), ElementsAre(2, 2));
}

TEST(Arrays, AreContracted) {
  EXPECT_THAT(of_sample([](auto& x) { return einsum("ij,j", {square_of(x), slice(x, 0, 2)}); }), ElementsAre(34, 68));
  EXPECT_THAT(of_sample([](auto& x) { return trace(square_of(x)); }), ElementsAre(9));
  EXPECT_THAT(of_sample([](auto& x) { return cov(square_of(x)); }), ElementsAre(4.5, 9, 9, 18));
}

TEST(Arrays, HoldComplexNumbersAndTimes) {
  EXPECT_THAT(of_sample([](auto& x) { return prod(Complex{x, x}).real; }), ElementsAre(-256));
  EXPECT_THAT(of_sample([](auto& x) { return sqrt(Complex{-sum(x) - 1}).imag; }), ElementsAre(DoubleNear(4, 1e-15)));
  EXPECT_THAT(of_sample([](auto& x) { return times::month_of_day(astype(x * 30, DType::Int64)); }),
              ElementsAre(0, 4, 2, 7));
}

TEST(Arrays, ReadAndWriteStandardComplexNumbers) {
  std::vector<std::complex<double>> z = {{1, 2}, {3, -1}};
  const auto [real, imag] = parts_of(z.data(), {2});
  const auto squared = fuse([](const Tensor& x, const Tensor& y) {
    const Complex square = Complex{x, y} * Complex{x, y};
    return std::tuple(square.real, square.imag);
  });
  squared.into({real, imag}, {real, imag});
  EXPECT_THAT(z, ElementsAre(std::complex<double>(-3, 4), std::complex<double>(8, -6)));
}

TEST(Arrays, KeepANanInAComplexSpread) {
  const auto spread = [](auto& x) { return stddev(Complex{x * 1e300 * 1e300, x}); };
  EXPECT_THAT(of_sample(spread), ElementsAre(testing::IsNan()));
}

}  // namespace
}  // namespace tilefold
