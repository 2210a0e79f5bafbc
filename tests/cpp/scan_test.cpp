#include <gmock/gmock.h>

#include "backend/plan/blocks.h"
#include "backend/plan/tiling.h"
#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <class T>
std::vector<T> contents(const Array& array) {
  const auto* first = static_cast<const T*>(array.data);
  return {first, first + array.size()};
}

/// PyPTO's cumsum on a 192 KiB buffer, which needs 64 bytes for each element.
constexpr BlockBudget kAscendCumsum = {.axis_length = 4000, .element_bytes = 64, .available_bytes = 196'608};

TEST(Blocks, RefusesAnAxisThatDoesNotFitWhole) {
  EXPECT_THAT([] { kAscendCumsum.checked(4000); },
              ThrowsMessage<NoRoom>(AllOf(HasSubstr("needs 256000 bytes"), HasSubstr("196608 are available"))));
  EXPECT_THROW(kAscendCumsum.checked(3073), NoRoom);
}

TEST(Blocks, TakesTheMostThatFitWhetherOrNotTheyDivideTheAxis) {
  EXPECT_EQ(kAscendCumsum.longest(), 3072);
  EXPECT_EQ(kAscendCumsum.checked(3072), 3072);
  EXPECT_EQ(kAscendCumsum.checked(1000), 1000);
}

TEST(Blocks, AreWholeGranulesUnlessTheyCoverTheAxis) {
  BlockBudget budget = kAscendCumsum;
  budget.granule = 1000;
  EXPECT_EQ(budget.longest(), 3000);
  EXPECT_EQ(budget.checked(1), 1000);
  budget.axis_length = 3001;
  EXPECT_EQ(budget.longest(), 3001);
  EXPECT_EQ(budget.checked(5000), 3001);
}

TEST(Scan, RunsOnViews) {
  std::vector<int32_t> x = {3, 1, 4, 1, 5};
  const View view{std::span<const int32_t>(x)};
  EXPECT_THAT(contents<int64_t>(cumsum(view)), ElementsAre(3, 4, 8, 9, 14));
  EXPECT_THAT(contents<int64_t>(cumsum(view, {.reverse = true, .exclusive = true, .initial = 100})),
              ElementsAre(111, 110, 106, 105, 100));
  EXPECT_THAT(contents<int64_t>(with_indices(Cumulative::Max, view).second), ElementsAre(0, 0, 2, 2, 4));
  EXPECT_THAT(contents<double>(linear_recurrence(0.5, view, {.initial = 2})), ElementsAre(4, 3, 5.5, 3.75, 6.875));
  EXPECT_THAT([&] { with_indices(Cumulative::Sum, view); }, ThrowsMessage<TypeError>(HasSubstr("no indices")));

  const std::array<bool, 5> flags = {true, false, true, true, false};
  const View mask{std::span<const bool>(flags)};
  EXPECT_THAT(contents<int64_t>(cumsum(view, {.where = mask})), ElementsAre(3, 3, 7, 8, 8));
  EXPECT_THAT(contents<int64_t>(cumsum(view, {.reset = mask})), ElementsAre(3, 4, 4, 1, 6));
  cummin(view, {}, MutableView(std::span<int32_t>(x)));
  EXPECT_THAT(x, ElementsAre(3, 1, 1, 1, 1));
}

}  // namespace
}  // namespace tilefold
