#include "algebra/monoid.h"

#include <gtest/gtest.h>

#include <random>

#include "algebra/reducers.h"
#include "algebra/scanners.h"
#include "algebra/unbounded.h"
#include "scalar/evaluate.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

TEST(MonoidOp, IsTheOperationThatBuiltTheMonoid) {
  for (const Op op : {Op::Add, Op::Mul, Op::Max, Op::Min, Op::MaxNum, Op::MinNum}) {
    EXPECT_EQ(op_monoid(op, DType::Float32).op, op);
    EXPECT_EQ(op_monoid(op, DType::Float64, 3).op, op);
  }
  for (const Op op : {Op::And, Op::Or}) EXPECT_EQ(op_monoid(op, DType::Bool).op, op);
}

TEST(MonoidOp, IsFoundInAUsersFunction) {
  const auto op_of = [](const Pairwise& combine) { return make_monoid({{DType::Float32, 0}}, combine).op; };
  EXPECT_EQ(op_of([](const Values& a, const Values& b) { return Values{a[0] + b[0]}; }), Op::Add);
  EXPECT_EQ(op_of([](const Values& a, const Values&) { return Values{a[0] + a[0]}; }), std::nullopt);
  EXPECT_EQ(op_of([](const Values& a, const Values& b) { return Values{a[0] - b[0]}; }), std::nullopt);
  EXPECT_EQ(op_of([](const Values& a, const Values& b) { return Values{a[0] + abs(b[0])}; }), std::nullopt);
}

TEST(MonoidOp, FollowsWhenOneMonoidIsDerivedFromAnother) {
  const Monoid sum = op_monoid(Op::Add, DType::Float32);
  EXPECT_EQ(side_by_side({sum, op_monoid(Op::Add, DType::Int32)}).op, Op::Add);
  EXPECT_EQ(side_by_side({sum, op_monoid(Op::Mul, DType::Float32)}).op, std::nullopt);
  EXPECT_EQ(compensated_sum_monoid(DType::Float32).op, std::nullopt);
  EXPECT_EQ(unbounded(op_reducer(Op::Add, DType::Float32)).monoid.op, std::nullopt);
  EXPECT_EQ(segmented(monoid_scanner("sum", sum)).monoid.op, std::nullopt);
  EXPECT_EQ(monoid_scanner("sum", sum).long_monoid().op, Op::Add);
}

TEST(ScannersMonoid, ClaimsToCommuteOnlyIfItDoes) {
  const DType real = DType::Float32;
  const Scanner sum = sum_scanner(real, real);
  std::mt19937 random(0);
  for (const Scanner& scanner :
       {sum, segmented(sum), product_scanner(real), arg_extreme_scanner(Op::Max, real), recurrence_scanner(real),
        recurrence_scanner(DType::Int32), decaying_sums_scanner(real, 1, false), last_value_scanner(real, true),
        last_present_scanner(real)}) {
    const auto state = [&] {
      std::vector<Number> numbers = scanner.monoid.identity;
      for (Number& number : numbers) number = Number::from_signed(DType::Int32, random() % 3).cast(number.dtype);
      return numbers;
    };
    bool commutes = true;
    for (int trial = 0; trial < 100; ++trial) {
      const std::vector<Number> a = state();
      const std::vector<Number> b = state();
      commutes &= evaluate(scanner.monoid.combine, concat(a, b)) == evaluate(scanner.monoid.combine, concat(b, a));
    }
    EXPECT_EQ(scanner.monoid.is_commutative, commutes) << scanner.name;
  }
}

}  // namespace
}  // namespace tilefold
