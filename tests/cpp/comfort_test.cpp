#include <gmock/gmock.h>

#include <cmath>
#include <iomanip>
#include <list>
#include <numeric>
#include <sstream>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string printed(const auto& value) { return (std::ostringstream() << value).str(); }

/// 0, 1, 2, ... as float32.
View counting(const Dims& shape) {
  std::vector<float> values(Spec(DType::Float32, shape).size());
  std::iota(values.begin(), values.end(), 0.0F);
  return {std::move(values), shape};
}

/// The shape and the elements, on one line.
std::string result_of(const std::function<Tensor(const Tensor&)>& body, const View& x = counting({2, 3})) {
  std::string text = printed(fuse([&](const Tensor& own) { return body(own); })(x));
  std::erase_if(text, [](char c) { return c == '\n' || c == ' '; });
  return text;
}

TEST(Shapes, ComeFromAnyIntegers) {
  const std::vector<float> values(6);
  EXPECT_EQ(View(values, {values.size() / 3, 3}).shape, Dims({2, 3}));
  EXPECT_EQ(View(values, std::vector<size_t>{3, 2}).shape, Dims({3, 2}));
  EXPECT_EQ(View(values.data(), std::list<int16_t>{1, 6}).shape, Dims({1, 6}));
  EXPECT_EQ(Spec(DType::Bool, std::views::iota(1U, 4U)).shape, Dims({1, 2, 3}));
  EXPECT_EQ(sum(counting({2, 3, 4}), {.axis = std::array{0, 2}}).shape, Dims({3}));
  EXPECT_THROW(View(values, {~size_t{0}, 3}), ValueError);
  enum : uint8_t { Three = 3 };
  EXPECT_EQ(Dims({Three, std::integral_constant<int, 2>()}), Dims({3, 2}));
  EXPECT_THROW(Dims(std::vector<int>(33)), ValueError);
  static_assert(!std::is_convertible_v<std::string, Dims> && !std::is_convertible_v<std::vector<double>, Dims>);
}

TEST(Results, AreSpansIfDense) {
  const Array sums = sum(counting({2, 3}), {.axis = 0});
  static_assert(std::is_same_v<decltype(sums.values<float>()), std::span<float>>);
  EXPECT_THAT(sums.values<float>(), ElementsAre(3, 5, 7));
  const auto of_temporary = cumsum(counting({3})).values<const float>();
  cumsum(counting({3}), {.reverse = true});
  EXPECT_THAT(of_temporary, ElementsAre(0, 1, 3));
  EXPECT_THAT([&] { sums.values<double>(); }, ThrowsMessage<TypeError>(HasSubstr("float32 array was read as float64")));
}

TEST(Results, IterateInRowMajorOrderWhateverTheirLayout) {
  const View rows = counting({3, 2});
  const Array result = cumsum(View(rows.data, Spec(DType::Float32, {2, 3}, {4, 8})), {.axis = 1});
  EXPECT_THAT([&] { result.values<float>(); }, ThrowsMessage<ValueError>(HasSubstr("not dense and row-major")));
  const TypedArray typed = result.as<float>();
  static_assert(std::ranges::forward_range<decltype(typed)>);
  EXPECT_THAT(std::vector(typed.begin(), typed.end()), ElementsAre(0, 2, 6, 1, 4, 9));
  typed(1, size_t{2}) = 10;
  EXPECT_EQ(sum(typed).as<float>()(), 23);
  EXPECT_THROW(typed(1), ValueError);
}

TEST(Results, Print) {
  EXPECT_EQ(printed(counting({2, 3})), "[[0, 1, 2],\n [3, 4, 5]]");
  EXPECT_EQ(printed(counting({2, 1, 1})), "[[[0]],\n\n [[1]]]");
  EXPECT_EQ(printed(counting({2000})), "[0, 1, 2, ..., 1997, 1998, 1999]");
  EXPECT_EQ(printed(counting({3, 0})), "[]");
  EXPECT_EQ(printed(any(counting({2}))), "true");
  EXPECT_EQ(printed(View(std::vector<int8_t>{-65, 65})), "[-65, 65]");
  EXPECT_EQ(printed(View(nullptr, Spec(DType::Int32, {4}), Device::cuda(1))), "int32 (4,) on GPU 1");
  EXPECT_EQ((std::ostringstream() << std::setprecision(2) << std::setw(5) << softmax(counting({2}))).str(),
            "[ 0.27,  0.73]");
}

// The expected values below are NumPy's.

TEST(Tensors, TakeSubscripts) {
  const View cube = counting({2, 3, 4});
  const auto picks = [] { return 2 - arange(2); };
  EXPECT_EQ(result_of([](const Tensor& x) { return x[-1]; }), "[3,4,5]");
  EXPECT_EQ(result_of([](const Tensor& x) { return x[{1}] + x[{0, 1}]; }), "[[3,5,7]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return x(Interval(), Interval{.step = -2}); }), "[[2,0],[5,3]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return x(Ellipsis(), 1, NewAxis()); }), "[[1],[4]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return x[argmax(sum(x, {.axis = 1}))]; }), "[3,4,5]");
  EXPECT_EQ(result_of([&](const Tensor& x) { return x(Interval(), picks(), picks()); }, cube), "[[10,5],[22,17]]");
  EXPECT_EQ(result_of([&](const Tensor& x) { return x(1, Interval(), picks()); }, cube), "[[14,18,22],[13,17,21]]");
  EXPECT_THROW(result_of([](const Tensor& x) { return x(0, 0, 0); }), ValueError);
  EXPECT_THROW(result_of([](const Tensor& x) { return x[2]; }), ValueError);
  EXPECT_THROW(result_of([](const Tensor& x) { return x[x > 1]; }), TypeError);
  static_assert(!std::is_assignable_v<Tensor, Tensor> && !std::is_assignable_v<Tensor, int>);
}

TEST(Tensors, TakeCompoundAssignment) {
  const auto body = [](const Tensor& x) {
    Tensor total = 0;
    for (int row = 0; row < 2; ++row) total += pow(x[row], 2);
    total /= x.size();
    return round(total, 1);
  };
  EXPECT_EQ(result_of(body), "[1.5,2.8,4.8]");
  EXPECT_EQ(result_of([](const Tensor& x) { return round(x / 2); }), "[[0,0,1],[2,2,2]]");
}

TEST(Tensors, AreRearranged) {
  EXPECT_EQ(result_of([](const Tensor& x) { return transpose(x); }), "[[0,3],[1,4],[2,5]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return ravel(flip(matrix_transpose(x), 0)); }), "[2,5,1,4,0,3]");
  EXPECT_EQ(result_of([](const Tensor& x) { return moveaxis(x, {0, 1}, {-1, 0}); }, counting({2, 3, 1})),
            "[[[0,3]],[[1,4]],[[2,5]]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return split(x, 3, 1)[2]; }), "[[2],[5]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return split_at(x, {1}, -1)[1]; }), "[[1,2],[4,5]]");
  EXPECT_THAT([] { result_of([](const Tensor& x) { return split(x, 2, 1)[0]; }); },
              ThrowsMessage<ValueError>(HasSubstr("3 elements do not make 2 equal parts")));
}

TEST(Tensors, AreBuilt) {
  EXPECT_EQ(result_of([](const Tensor& x) { return hstack({x[0], x(1, 1)}); }), "[0,1,2,4]");
  EXPECT_EQ(result_of([](const Tensor& x) { return vstack({x[1], ones_like(x[0])}); }), "[[3,4,5],[1,1,1]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return dstack({x[0], x[1]}); }), "[[[0,3],[1,4],[2,5]]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return column_stack({x[0], zeros_like(x[0])}); }), "[[0,0],[1,0],[2,0]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return diag(diag(x, 1), -1); }), "[[0,0,0],[1,0,0],[0,5,0]]");
  EXPECT_EQ(result_of([](const Tensor& x) { return tril(x) - triu(x, 2); }), "[[0,0,-2],[3,4,0]]");
}

TEST(Tensors, HaveNumpysSmallerFunctions) {
  EXPECT_EQ(result_of([](const Tensor& x) { return ptp(x, {.axis = 1}); }), "[2,2]");
  EXPECT_EQ(result_of([](const Tensor& x) { return average(x, x[0] * 2, {.axis = 1}); }), "[1.66667,4.66667]");
  EXPECT_EQ(result_of([](const Tensor& x) { return nan_to_num((x[0] - 1) / 0, 7, 8); }), "[-3.40282e+38,7,8]");
  EXPECT_EQ(result_of([](const Tensor& x) { return isposinf((x[0] - 1) / 0); }), "[false,false,true]");
  EXPECT_EQ(result_of([](const Tensor& x) { return dot(x, x[0]) + vdot(x, x); }), "[60,69]");
  EXPECT_EQ(result_of([](const Tensor& x) { return vecdot(x, x, 0); }), "[9,17,29]");
  EXPECT_EQ(result_of([](const Tensor& x) { return vecmat(matvec(x, x[0]), x); }), "[42,61,80]");
  EXPECT_EQ(result_of([](const Tensor& x) { return outer(x(Interval(), 1), x[0]); }), "[[0,1,2],[0,4,8]]");
  EXPECT_THROW(result_of([](const Tensor& x) { return average(x, x[0] - 1); }), ValueError);
}

}  // namespace
}  // namespace tilefold
