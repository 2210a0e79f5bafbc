#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "prepared_formulas.h"
#include "random_arrays.h"
#include "support/workspace.h"

namespace tilefold {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DType kSingle = DType::Float32;

TEST(Prepare, GivesTheBitsOfAnOrdinaryCall) {
  Random random(seeds_to_test(1).first);
  for (const auto& [name, body] : formulas_to_prepare()) {
    const auto fused = fuse(body);
    for (const Dims& shape : {Dims{3, 64}, Dims{random.between(2, 9), random.between(2, 9)}, Dims{300, 700}}) {
      const Spec layout = shape[1] < 10 ? random_layout(random, kSingle, shape, false) : Spec(kSingle, shape);
      SCOPED_TRACE(name + " of " + describe(layout));
      const Prepared call = fused.prepare({layout}, {.threads = 3});
      const Array x = guarded_array(layout, true);
      const Array found = guarded_array(call.results()[0], true);
      const Array expected = guarded_array(call.results()[0], true);
      for (int round = 0; round < 3; ++round) {
        fill_randomly(random, x);
        call(x, found);
        fused.into({expected}, {x});
        ASSERT_EQ(element_bits(found), element_bits(expected));
      }
    }
  }
}

TEST(Prepare, RescuesStatistics) {
  const auto statistics = fuse([](const Tensor& x) { return std::pair(mean(x), stddev(x)); });
  const Prepared call = statistics.prepare({Spec(kSingle, {2})});
  const Prepared only_sum = fuse([](const Tensor& x) { return sum(x); }).prepare({Spec(kSingle, {3})});
  const auto by_group = [](const Tensor& x, const Tensor& labels) {
    return grouped(Summary::Sum, x, labels, {.num_groups = 1});
  };
  const Prepared group_sum = fuse(by_group).prepare({Spec(DType::Float64, {3}), Spec(DType::Int32, {3})});
  double total = 0;
  group_sum(std::array{0x1p1023, 0x1p1023, -0x1p1023}, std::array{0, 0, 0}, &total);
  EXPECT_EQ(total, 0x1p1023);
  float centre = 0;
  float spread = 0;
  for (const float scale : {1.0F, 0x1p126F, 0x1p-120F}) {
    call(std::array{scale, 3 * scale}, &centre, &spread);
    EXPECT_EQ(std::pair(centre, spread), std::pair(2 * scale, scale));
    only_sum(std::array{3 * scale, 3 * scale, -3 * scale}, &centre);
    EXPECT_EQ(centre, 3 * scale);
  }
}

TEST(Prepare, FixesNumbers) {
  const auto scale = fuse([](const Tensor& by, const Tensor& x) { return x * by; });
  std::vector<int32_t> y(2);
  scale.prepare({3, Spec(DType::Int32, {2})})(std::vector<int32_t>{1, 2}, y);
  EXPECT_THAT(y, ElementsAre(3, 6));
}

TEST(Prepare, LetsResultsOverlapInputs) {
  for (const int64_t length : {4, 100'000}) {
    for (const auto body : {+[](const Tensor& x) { return flip(x); }, +[](const Tensor& x) { return cumsum(x); }}) {
      const Prepared call = fuse(body).prepare({Spec(DType::Int64, {length})});
      for (const int64_t shift : {0, 1}) {
        std::vector<int64_t> memory(length + 1);
        std::iota(memory.begin(), memory.end(), 1);
        const Array expected = fuse(body)(std::span(memory).first(length));
        call(memory.data(), memory.data() + shift);
        EXPECT_TRUE(std::ranges::equal(std::span(memory).subspan(shift, length), expected.values<int64_t>()));
      }
    }
  }
}

TEST(Prepare, LeavesResultsAsTheyWereIfTheDataIsBad) {
  const auto look_up = fuse([](const Tensor& table, const Tensor& ids) { return table[ids]; }, "look_up");
  const Prepared call = look_up.prepare({Spec(kSingle, {2}), Spec(DType::Int32, {3})});
  const std::array table = {1.0F, 2.0F};
  std::array<float, 3> y = {9, 9, 9};
  EXPECT_THAT([&] { call(table, std::array{0, 1, 2}, y); }, ThrowsMessage<ValueError>(HasSubstr("look_up: ")));
  EXPECT_THAT(y, Each(9));
  call(table, std::array{1, 1, 0}, y);
  EXPECT_THAT(y, ElementsAre(2, 2, 1));
}

TEST(Prepare, StopsAtALabelThatIsTooLarge) {
  const auto count = fuse([](const Tensor& labels) { return bincount(labels, 2); });
  const Spec every_other(DType::Int64, {2}, {16});
  const Prepared call = count.prepare({Spec(DType::Int32, {3})}, {.out = {every_other}});
  std::array<int64_t, 3> y = {9, 9, 9};
  EXPECT_THROW(call(std::array{0, 2, 1}, y.data()), ValueError);
  EXPECT_THAT(y, Each(9));
  call(std::array{1, 1, 0}, y.data());
  EXPECT_THAT(y, ElementsAre(1, 9, 2));
}

TEST(Prepare, RefusesOtherArrays) {
  const auto both = fuse([](const Tensor& x) { return std::pair(-x, x + 1); });
  const Prepared call = both.prepare({Spec(kSingle, {2, 3})});
  std::vector<float> x(6);
  std::vector<float> y(6);
  std::vector<float> z(6);
  EXPECT_THAT([&] { call(x, y); },
              ThrowsMessage<ValueError>(HasSubstr("2 arrays given; expected 1 input and then 2 results")));
  EXPECT_THAT([&] { call(std::vector<double>(6), y, z); },
              ThrowsMessage<TypeError>(HasSubstr("array 0 has dtype float64")));
  EXPECT_THAT([&] { call(std::vector<float>(5), y, z); },
              ThrowsMessage<ValueError>(HasSubstr("a range of 5 elements")));
  EXPECT_THAT([&] { call(View(x, {3, 2}), y, z); }, ThrowsMessage<ValueError>(HasSubstr("shape (3, 2)")));
  EXPECT_THAT([&] { call(View(x.data(), Spec(kSingle, {2, 3}, {4, 8})), y, z); },
              ThrowsMessage<ValueError>(HasSubstr("strides (4, 8)")));
  EXPECT_THAT([&] { call(x, std::as_const(y), z); }, ThrowsMessage<TypeError>(HasSubstr("is const")));
  EXPECT_THAT([&] { call(x, y, static_cast<float*>(nullptr)); }, ThrowsMessage<TypeError>(HasSubstr("no data")));
  EXPECT_THAT([&] { call(x, y, y); }, ThrowsMessage<ValueError>(HasSubstr("share memory")));
  EXPECT_THROW(both.prepare({Spec(kSingle, {2})}, {.out = {Spec(kSingle, {2})}}), ValueError);
  const ScopedOptions interpreted({.backend = Backend::Interp});
  EXPECT_THAT([&] { both.prepare({x}); }, ThrowsMessage<ValueError>(HasSubstr("for the cpu back end")));
}

TEST(Prepare, ServesManyCallersAtOnce) {
  for (const int64_t length : {64, 400'000}) {
    const auto body = [](const Tensor& x) { return cumsum(x - min(x)); };
    const Prepared call = fuse(body).prepare({Spec(DType::Int64, {length})}, {.threads = 3});
    std::vector<int64_t> wrong(6);
    std::vector<std::jthread> callers;
    callers.reserve(wrong.size());
    for (int64_t own = 0; own < std::ssize(wrong); ++own) {
      callers.emplace_back([&, own] {
        std::vector<int64_t> x(length, own);
        std::vector<int64_t> y(length);
        x[0] = 0;
        for (int64_t round = 0; round < 200'000 / length + 3; ++round) {
          call(x, y);
          wrong[own] += int64_t{std::exchange(y.back(), -1) != own * (length - 1)};
        }
      });
    }
    callers.clear();
    EXPECT_THAT(wrong, Each(0));
  }
}

TEST(Prepare, RunsOnTheCallersTeam) {
  const std::vector<int64_t> ones(1 << 20, 1);
  const auto running = fuse([](const Tensor& x) { return cumsum(x); });
  int64_t members_run = 0;
  const Team on_threads = [&](int64_t members, const auto& member) {
    members_run += members;
    std::vector<std::jthread> threads(members);
    for (int64_t i = 0; i < members; ++i) threads[i] = std::jthread(member, i);
  };
  std::optional<Array> other_work;
  const Team in_turn = [&](int64_t members, const auto& member) {
    other_work = running(std::span(ones).first(3));
    for (int64_t i = members; i-- > 0;) member(i);
  };
  for (const Team& team : {on_threads, in_turn}) {
    std::vector<int64_t> y(ones.size());
    running.prepare({ones}, {.threads = 4, .team = team})(ones, y);
    EXPECT_TRUE(std::ranges::equal(y, std::views::iota(int64_t{1}, std::ssize(y) + 1)));
  }
  EXPECT_EQ(members_run, 4);
  EXPECT_THAT(other_work.value_or(running(ones)).values<int64_t>(), ElementsAre(1, 2, 3));

  std::vector<int64_t> y(ones.size());
  const Prepared idle = running.prepare({ones}, {.threads = 4, .team = [](int64_t, const auto&) {}});
  EXPECT_THAT([&] { idle(ones, y); }, ThrowsMessage<ValueError>(HasSubstr("after 0 of its 4 members")));
}

TEST(Workspace, ReusesBlocksAndThenLeavesItToTheHeap) {
  Workspace workspace(12 << 20);
  void* const large = workspace.take(5 << 20);
  ASSERT_NE(large, nullptr);
  EXPECT_EQ(workspace.take(5 << 20), nullptr);
  {
    const ScopedWorkspace scope(&workspace);
    EXPECT_TRUE(workspace.holds(WorkVector<int>(10).data()));
    EXPECT_FALSE(workspace.holds(WorkVector<char>(5 << 20).data()));
  }
  workspace.give_back(large);
  EXPECT_EQ(workspace.take(6 << 20), large);
}

}  // namespace
}  // namespace tilefold
