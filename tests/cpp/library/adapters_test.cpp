#include <gmock/gmock.h>
#include <tilefold/eigen.h>
#include <tilefold/tilefold.h>
#include <tilefold/xtensor.h>

#include <xtensor/xview.hpp>

namespace tilefold {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <int Order>
Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order> six() {
  return Eigen::Matrix<float, 2, 3>{{1, 2, 3}, {4, 5, 6}};
}

auto column_sums(const View& x) { return sum(x, {.axis = 0}).values<float>(); }

template <int Order>
void check_eigen_inputs() {
  auto m = six<Order>();
  EXPECT_EQ(View(m).data, m.data());
  EXPECT_EQ(View(m.rightCols(2)).data, &m(0, 1));
  EXPECT_THAT(column_sums(m), ElementsAre(5, 7, 9));
  EXPECT_THAT(column_sums(std::as_const(m).rightCols(2)), ElementsAre(7, 9));
  EXPECT_THAT(column_sums(m.transpose()), ElementsAre(6, 15));
  EXPECT_THAT(column_sums(m.array()), ElementsAre(5, 7, 9));
  EXPECT_THAT(cumsum(m.row(1)).template values<float>(), ElementsAre(4, 9, 15));
  EXPECT_THAT(cumsum(m.col(1)).template values<float>(), ElementsAre(2, 7));
  EXPECT_THAT(cumsum(m.diagonal()).template values<float>(), ElementsAre(1, 6));
  EXPECT_THAT(column_sums(m(Eigen::all, Eigen::seq(0, 2, 2))), ElementsAre(5, 9));
  EXPECT_THAT(column_sums(m + m), ElementsAre(10, 14, 18));
  EXPECT_THAT(column_sums(m.rowwise().reverse()), ElementsAre(9, 7, 5));
  static_assert(!std::is_convertible_v<const decltype(m)&, MutableView>);
  static_assert(!std::is_convertible_v<decltype(m + m), MutableView>);
}

TEST(Eigen, GoesInByItsOwnStrides) {
  check_eigen_inputs<Eigen::ColMajor>();
  check_eigen_inputs<Eigen::RowMajor>();
  const View kept = six<Eigen::ColMajor>();
  const Eigen::MatrixXf reusing_its_memory = Eigen::MatrixXf::Zero(2, 3);
  EXPECT_EQ(sum(kept).item<float>(), 21 + reusing_its_memory.sum());
  EXPECT_EQ(View(six<Eigen::ColMajor>().cast<Eigen::half>()).dtype, DType::Float16);
  const auto through_base = [](const Eigen::MatrixBase<Eigen::MatrixXf>& base) { return View(base).data; };
  EXPECT_EQ(through_base(reusing_its_memory), reusing_its_memory.data());
}

TEST(Eigen, TakesResults) {
  const Eigen::MatrixXf m = six<Eigen::ColMajor>();
  const auto twice = fuse([](const Tensor& x) { return 2 * x; });
  const Array result = twice(m);
  EXPECT_EQ(to_eigen<float>(result).data(), result.data);
  EXPECT_EQ(to_eigen<float>(twice(six<Eigen::RowMajor>())), 2 * m);
  const auto sums = to_eigen_vector<float>(sum(m, {.axis = 1}));
  sum(2 * m, {.axis = 1});
  EXPECT_EQ(sums, Eigen::Vector2f(6, 15));
  EXPECT_THAT([&] { to_eigen_vector<float>(result); }, ThrowsMessage<ValueError>(HasSubstr("read with 1 dimension")));
  EXPECT_THROW(to_eigen<double>(result), TypeError);

  Eigen::MatrixXf wide = Eigen::MatrixXf::Zero(3, 7);
  twice.into({wide.block(1, 0, 2, 3)}, {m});
  twice.prepare({m}, {.out = {View(wide.block(0, 4, 2, 3))}})(m, wide.block(0, 4, 2, 3));
  EXPECT_EQ(wide.block(1, 0, 2, 3), 2 * m);
  EXPECT_EQ(wide.block(0, 4, 2, 3), 2 * m);
  EXPECT_EQ(wide.sum(), 84);
}

TEST(Xtensor, GoesInByItsOwnStrides) {
  xt::xtensor<float, 2> m{{1, 2, 3}, {4, 5, 6}};
  const xt::xarray<float, xt::layout_type::column_major> by_columns = m;
  EXPECT_EQ(View(xt::view(m, 1, xt::range(1, 3))).data, &m(1, 1));
  EXPECT_THAT(column_sums(m), ElementsAre(5, 7, 9));
  EXPECT_THAT(column_sums(by_columns), ElementsAre(5, 7, 9));
  EXPECT_THAT(column_sums(xt::view(m, xt::all(), xt::range(2, xt::placeholders::_, -2))), ElementsAre(9, 5));
  EXPECT_THAT(column_sums(xt::transpose(m)), ElementsAre(6, 15));
  EXPECT_THAT(column_sums(xt::view(m, xt::all(), xt::keep(2, 0))), ElementsAre(9, 5));
  EXPECT_EQ(View(xt::row(m, 1)).data, &m(1, 0));
  EXPECT_THAT(cumsum(xt::view(m, 1)).values<float>(), ElementsAre(4, 9, 15));
  EXPECT_THAT(cumsum(xt::view(by_columns, 1)).values<float>(), ElementsAre(4, 9, 15));
  EXPECT_THAT(cummax(xt::flatten(xt::transpose(m))).values<float>(), ElementsAre(1, 4, 4, 5, 5, 6));
  EXPECT_THAT(column_sums(m * m), ElementsAre(17, 29, 45));
  static_assert(!std::is_convertible_v<decltype((by_columns)), MutableView>);
}

TEST(Xtensor, TakesResults) {
  const xt::xarray<float, xt::layout_type::column_major> m{{1, 2, 3}, {4, 5, 6}};
  const auto running = to_xtensor<float>(cumsum(m, {.axis = 1}));
  cumsum(m, {.axis = 0});
  EXPECT_TRUE(running == (xt::xtensor<float, 2>{{1, 3, 6}, {4, 9, 15}}));
  EXPECT_TRUE(m - to_xtensor<float>(min(m, {.axis = 1, .keepdims = true})) ==
              (xt::xtensor<float, 2>{{0, 1, 2}, {0, 1, 2}}));

  xt::xtensor<float, 2> table = xt::zeros<float>({3, 2});
  sum(m, {.axis = 0, .out = xt::view(table, xt::all(), 1)});
  EXPECT_TRUE(table == (xt::xtensor<float, 2>{{0, 5}, {0, 7}, {0, 9}}));
}

}  // namespace
}  // namespace tilefold
