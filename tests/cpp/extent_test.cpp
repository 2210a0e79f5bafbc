#include "shape/extent.h"

#include <gmock/gmock.h>

#include "graph/binding.h"
#include "shape/indexing_map.h"

namespace tilefold {
namespace {

// Equal hints show that nothing is decided from them.
Extent symbol(int64_t index) { return Extent(Symbol{index, 6}); }

TEST(Extent, IsEqualOnlyIfEqualForAllValues) {
  const Extent m = symbol(0);
  const Extent n = symbol(1);
  EXPECT_NE(m, n);
  EXPECT_NE(m, 6);
  EXPECT_EQ((m - 1) * n + n, n * m);
  EXPECT_TRUE((m * n - n * m).is_number());
  EXPECT_EQ((m * n * 4 - n).hint(), 138);
}

TEST(Extent, DividesTermByTerm) {
  const Extent m = symbol(0);
  const Extent n = symbol(1);
  EXPECT_EQ(m * m * n * 8 / (m * 2), m * n * 4);
  EXPECT_EQ((m * 6 + 5) / (m * 4), 1);
  EXPECT_EQ((m * 6 + 5) % (m * 4), m * 2 + 5);
  EXPECT_NE(m % n, 0);
  EXPECT_NE(m % 3, 0);
  EXPECT_THROW(m * (int64_t{1} << 62), ValueError);
}

TEST(IndexingMap, LeadsThroughAReshapeOnlyIfItDoesForAllValues) {
  const Extent m = symbol(0);
  const Extent n = symbol(1);
  const Extents table = {m, n};
  const IndexingMap whole = IndexingMap::trailing(table, 2);
  EXPECT_EQ(whole.reshaped(table, table, {m * n}), (IndexingMap{{{0, n}, {0, 1}}, {0}}));
  EXPECT_FALSE(whole.reshaped(table, table, {n, m}));

  // The first row of a (600, m) table lies within a row of an (m, 600) table only while m is small.
  const IndexingMap first_row = IndexingMap::arranging({1}, {600, m});
  EXPECT_FALSE(first_row.reshaped({m}, {600, m}, {m, 600}));
}

TEST(Binding, RecordsWhatHoldsOnlyForTheHints) {
  Graph graph("shapes");
  const Term x = graph.input("x", DType::Float32, 2);
  const Term w = graph.input("w", DType::Float32, 1);
  const auto number = [&](int64_t value) { return graph.constant(Number::from_signed(DType::Int64, value)); };
  const Term flat = graph.reshape(x, {number(-1)});
  Binding binding =
      Binding({{DType::Float32, {6, 6}}, {DType::Float32, {6}}}, {}).with_shapes({{symbol(0), symbol(1)}, {symbol(2)}});
  ASSERT_TRUE(binding.extend(graph));
  EXPECT_EQ(binding[flat].extents, Extents{symbol(0) * symbol(1)});
  EXPECT_EQ(binding[flat].shape, Dims{36});
  EXPECT_TRUE(binding.assumptions().empty());

  graph.map({x, w}, [](const Values& v) { return v[0] * v[1]; });
  graph.slice(x, 0, number(1), {}, number(1));
  ASSERT_TRUE(binding.extend(graph));
  EXPECT_EQ(binding.assumptions(), (std::vector<Binding::Assumption>{{symbol(2), symbol(1)}, {symbol(0), 6}}));
}

}  // namespace
}  // namespace tilefold
