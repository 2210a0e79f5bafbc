#include "algebra/monoid.h"

#include <gtest/gtest.h>

#include "algebra/reducers.h"
#include "algebra/unbounded.h"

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

}  // namespace
}  // namespace tilefold
