#include "solver/solver.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "backend/ascend/plan/vector_tiling.h"
#include "random_arrays.h"
#include "support/text.h"

namespace tilefold::solver {
namespace {

using testing::ElementsAre;

std::vector<int64_t> values_of(const Point& point, int count) { return {point.values, point.values + count}; }

/// A box of limited volume, whose cost is the number of boxes that the busiest core takes, and their surface.
struct Box {
  const Variables& variables() const { return all; }
  bool fits(const Point& point) const {
    int64_t volume = 1;
    for (int slot = 0; slot < all.count; ++slot) volume *= all.slots[slot].is_local ? point[slot] : 1;
    return volume <= capacity;
  }
  double cost(const Point& point) const {
    int64_t boxes = 1;
    double volume = 1;
    for (int slot = 0; slot < all.count; ++slot) {
      boxes *= chunks_in(all.slots[slot].extent, point[slot]);
      volume *= static_cast<double>(point[slot]);
    }
    return static_cast<double>(chunks_in(boxes, all.cores)) * (volume + 50);
  }

  Variables all;
  int64_t capacity = 1;
};

Box box_of(const std::vector<int64_t>& extents, int64_t capacity) {
  Box box{{}, capacity};
  for (const int64_t extent : extents) {
    box.all.slots[box.all.count] = {.extent = extent, .max = extent, .order = box.all.count};
    ++box.all.count;
  }
  return box;
}

/// Each variable has a step of its own, a prime, by which its values can be told from the others'.
Box random_box(Random& random) {
  constexpr std::array<int64_t, 5> kPrimes = {3, 5, 7, 11, 13};
  Box box{{.count = static_cast<int>(random.between(1, 5)), .cores = random.among({1, 2, 7, 64})}, 0};
  box.capacity = 15'015 * random.between(1, 300);
  for (int slot = 0; slot < box.all.count; ++slot) {
    const int64_t step = kPrimes[slot];
    const int64_t extent = step * random.between(1, random.among({3, 200}));
    box.all.slots[slot] = {
        extent, step, extent, step, random.one_in(4), !random.one_in(8), static_cast<int>(random.between(0, 3))};
    if (slot > 0 && random.one_in(3) && box.all.slots[slot].is_local && box.all.slots[slot - 1].is_local)
      box.all.slots[slot].inner = slot - 1;
  }
  return box;
}

TEST(Solver, GivesEachVariableInTurnAllThatFits) {
  const Box box = box_of({10, 100, 7}, 350);
  EXPECT_THAT(values_of(Solver(box).by_priority(), 3), ElementsAre(10, 35, 1));
}

TEST(Solver, GrowsVariablesOfEqualOrderTogether) {
  Box box = box_of({1000, 1000, 5}, 900);
  box.all.slots[1].order = 0;
  EXPECT_THAT(values_of(Solver(box).by_priority(), 3), ElementsAre(30, 30, 1));
  box.all.slots[2].order = -1;
  EXPECT_THAT(values_of(Solver(box).by_priority(), 3), ElementsAre(13, 13, 5));
}

// Ascend's tiling generator has a rule for this case: it sizes the tail first if that is shorter than a cache line and
// the reduced axis is longer than a vector. Priority alone would cut the tail, and the search needs no such rule.
TEST(Solver, KeepsAShortTailWholeBesideALongReduction) {
  const std::array<int64_t, 3> extents = {4096, 100'000, 40};
  const DeviceModel model(extents.data(), 3, limits_of(Platform::named("ascend950")),
                          {.element_bytes = 8, .output_bytes = 8, .copies = 2, .state_bytes = 4});
  const Solver solver(model);
  EXPECT_LT(solver.by_priority()[2], 40);
  EXPECT_EQ(solver.balanced().point[2], 40);
  EXPECT_LT(2 * solver.balanced().cost, model.cost(solver.by_priority()));
}

TEST(Solver, SteppingAgreesWithBisection) {
  Random random(0);
  for (int i = 0; i < 500; ++i) {
    const Box box = random_box(random);
    const Solver stepping(box, Search::Stepping);
    ASSERT_EQ(values_of(stepping.by_priority(), box.all.count), values_of(Solver(box).by_priority(), box.all.count))
        << i;
    ASSERT_EQ(values_of(stepping.balanced().point, box.all.count),
              values_of(Solver(box).balanced().point, box.all.count))
        << i;
  }
}

TEST(Solver, EveryCandidateFitsAndKeepsItsValuesInTheirOwnSlots) {
  Random random(1);
  for (int i = 0; i < 1000; ++i) {
    const Box box = random_box(random);
    std::vector<Candidate> candidates(6);
    candidates.resize(Solver(box).enumerate(candidates.data(), 6));
    std::set<std::vector<int64_t>> different;
    for (const auto& [point, cost] : candidates) {
      ASSERT_TRUE(Solver(box).allows(point)) << i;
      for (int slot = 0; slot < box.all.count; ++slot) ASSERT_EQ(point[slot] % box.all.slots[slot].step, 0) << i;
      different.insert(values_of(point, box.all.count));
    }
    ASSERT_EQ(different.size(), candidates.size());
    ASSERT_TRUE(std::ranges::is_sorted(std::span(candidates).subspan(1), {}, &Candidate::cost));
  }
}

TEST(Solver, AllowsOnlyValuesThatAVariableHas) {
  Box box = box_of({100, 10}, 400);
  box.all.slots[0].min = box.all.slots[0].step = 8;
  box.all.slots[1].inner = 0;
  const Solver solver(box);
  for (const Point& point : {Point{{8, 1}}, {{96, 1}}, {{100, 4}}}) EXPECT_TRUE(solver.allows(point));
  for (const Point& point : {Point{{9, 1}}, {{0, 1}}, {{-8, 1}}, {{104, 1}}, {{96, 2}}, {{100, 5}}})
    EXPECT_FALSE(solver.allows(point));
}

/// Over the slots from this one down.
Candidate cheapest(const DeviceModel& model, Point point, int slot) {
  if (slot < 0) return {point, model.cost(point)};
  const Variable& variable = model.variables().slots[slot];
  Candidate best{point, std::numeric_limits<double>::infinity()};
  for (int64_t index = 0; index < value_count(variable); ++index) {
    point[slot] = value_at(variable, index);
    if (index > 0 && !Solver(model).allows(point)) break;
    best = std::ranges::min(best, cheapest(model, point, slot - 1), {}, &Candidate::cost);
  }
  return best;
}

TEST(Solver, ComesWithinFivePercentOfExhaustiveSearch) {
  const auto [first, count] = seeds_to_test(400);
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    std::vector<int64_t> extents(random.between(2, 5));
    for (int64_t& extent : extents) extent = random.between(1, random.among({3, 12, extents.size() > 3 ? 40 : 400}));
    const DeviceLimits limits{
        random.among({1, 2, 8, 48, 64}), random.among({16, 64, 248}) << 10, 8 << 10, 32, 256, 256, 4095};
    const DeviceNeeds needs{.item_bytes = random.among({2, 4}),
                            .element_bytes = 4 * random.between(2, 5),
                            .output_bytes = 4 * random.between(1, 3),
                            .state_bytes = random.among({4, 16})};
    const DeviceModel model(extents.data(), static_cast<int>(extents.size()), limits, needs);
    const Solver solver(model);
    const int rank = model.variables().count;
    const Candidate found = solver.balanced();
    const Candidate best = cheapest(model, solver.smallest(), rank - 1);
    EXPECT_LE(found.cost, 1.05 * best.cost)
        << fmt::format("seed {}: {} on {} cores gave {}, not {}", seed, tuple_text(extents), limits.cores,
                       tuple_text(values_of(found.point, rank)), tuple_text(values_of(best.point, rank)));
  }
}

}  // namespace
}  // namespace tilefold::solver
