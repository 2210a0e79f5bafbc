#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

PartialState partial_of(const Mergeable& function, std::vector<double> values) {
  const std::array pieces = {View(values.data(), Spec(DType::Float64, {std::ssize(values)}))};
  return function.partial(pieces);
}

TEST(Mergeable, GivesTheResultOfTheWholeFromStoredPieces) {
  const Mergeable statistics([](const Tensors& t) { return Tensors{nanmean(t[0]), nanargmax(t[0])}; });
  PartialState state = partial_of(statistics, {});
  for (const std::vector<double>& piece : {std::vector<double>{NAN, NAN}, {1, 7}, {}, {7, 3}})
    state = statistics.merge(PartialState::from_bytes(state.to_bytes()), partial_of(statistics, piece));
  const std::vector<Array> results = statistics.finish(state);
  EXPECT_EQ(results[0].item<double>(), 4.5);
  EXPECT_EQ(results[1].item<int64_t>(), 3);
}

TEST(Mergeable, RefusesASecondPassAndAnotherFunctionsState) {
  const Mergeable centred([](const Tensors& t) { return Tensors{max(t[0] - mean(t[0]))}; });
  EXPECT_THROW(partial_of(centred, {1, 2}), TypeError);
  const Mergeable total([](const Tensors& t) { return Tensors{sum(t[0])}; });
  const Mergeable largest([](const Tensors& t) { return Tensors{max(t[0])}; });
  EXPECT_THROW(largest.finish(partial_of(total, {1, 2})), ValueError);
}

}  // namespace
}  // namespace tilefold
