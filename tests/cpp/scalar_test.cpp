#include <gmock/gmock.h>

#include <cmath>

#include "scalar/builder.h"
#include "scalar/evaluate.h"
#include "tilefold/error.h"

namespace tilefold {
namespace {

constexpr std::array kTwoFloats = {DType::Float32, DType::Float32};

double result_of(Op op, double a, double b) {
  const Function function =
      build_function(kTwoFloats, [&](const Values& v) { return Values{apply(op, {v[0], v[1]})}; });
  const Numbers arguments = {Number::from_double(DType::Float32, a), Number::from_double(DType::Float32, b)};
  return evaluate(function, arguments)[0].as_double();
}

TEST(Number, RoundsToHalvesOnceAndToEven) {
  EXPECT_EQ(Number::from_double(DType::Float16, 2049).as_double(), 2048);
  EXPECT_EQ(Number::from_double(DType::Float16, 2051).as_double(), 2052);
  // Rounding through float32 would make a tie of this.
  EXPECT_EQ(Number::from_double(DType::Float16, 2049 + 1e-9).as_double(), 2050);
  EXPECT_EQ(Number::from_double(DType::Float16, 65520).as_double(), INFINITY);
  EXPECT_EQ(Number::from_double(DType::Float16, 0x1p-24).bits, 1);
  EXPECT_EQ(Number::from_double(DType::BFloat16, 257).as_double(), 256);
}

TEST(Number, WrapsIntegersAndSaturatesFloats) {
  EXPECT_EQ(Number::from_signed(DType::Int8, 200).as_signed(), -56);
  EXPECT_EQ(Number::from_double(DType::Int8, 200).as_signed(), 127);
  EXPECT_EQ(Number::from_double(DType::UInt8, -1).bits, 0);
  EXPECT_EQ(Number::from_double(DType::Int32, NAN).bits, 0);
}

TEST(Op, MaxPropagatesNanAndMaxNumSkipsIt) {
  EXPECT_TRUE(std::isnan(result_of(Op::Max, NAN, 1)));
  EXPECT_TRUE(std::isnan(result_of(Op::Min, 1, NAN)));
  EXPECT_EQ(result_of(Op::MaxNum, NAN, 1), 1);
  EXPECT_EQ(result_of(Op::MinNum, 1, NAN), 1);
}

TEST(Op, ExpNonpositiveHasTheBitsOfExp) {
  for (const auto& [dtype, least] : {std::pair(DType::Float32, -140.0), {DType::Float64, -790.0}}) {
    const Function both = build_function(std::array{dtype}, [](const Values& v) {
      return Values{apply(Op::Exp, {v[0]}), apply(Op::ExpNonpositive, {v[0]})};
    });
    std::vector<double> samples = {-INFINITY, -1e30, -1e-30, -1e-44, -0.0};
    for (int i = 0; i <= 5000; ++i) samples.push_back(least * i / 5000);
    for (const double x : samples) {
      const Numbers results = evaluate(both, Numbers{Number::from_double(dtype, x)});
      ASSERT_EQ(results[0].bits, results[1].bits) << x;
    }
    EXPECT_TRUE(std::isnan(evaluate(both, Numbers{Number::from_double(dtype, NAN)})[1].as_double()));
  }
}

TEST(Builder, SharesEqualInstructionsAndDropsUnusedOnes) {
  const Function function = build_function(kTwoFloats, [](const Values& v) {
    sqrt(v[1]);
    const Value square = v[0] * v[0];
    return Values{square + v[0] * v[0]};
  });
  EXPECT_EQ(function.instructions.size(), 3);
  EXPECT_FALSE(function.reads(1));
}

TEST(Builder, RefusesMixedDtypes) {
  Builder builder;
  const Value real = builder.param(DType::Float32);
  EXPECT_THROW(real + builder.param(DType::Int32), InternalError);
  EXPECT_THROW(~real, InternalError);
}

TEST(Function, VerifierRefusesAUseBeforeItsDefinition) {
  Function function = build_function(kTwoFloats, [](const Values& v) { return Values{v[0] + v[1]}; });
  function.verify();
  function.instructions.back().slots[0] = 2;
  EXPECT_THROW(function.verify(), InternalError);
}

}  // namespace
}  // namespace tilefold
