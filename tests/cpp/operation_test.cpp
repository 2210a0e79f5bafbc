#include <gmock/gmock.h>

#include <thread>

#include "engine/formula.h"
#include "graph/binding.h"
#include "tilefold/tilefold.h"
#include "transforms/lower.h"
#include "transforms/rewrite.h"

namespace tilefold {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

Recording recorded(const std::function<Tensor(const Tensor&)>& formula,
                   const Spec& example = {DType::Float32, {4, 5}}) {
  Trace trace("formula");
  const Tensor result = formula(trace.input("x", example));
  return std::move(trace).finish({result});
}

std::vector<std::string_view> names_in(const Recording& recording) {
  std::vector<std::string_view> names;
  for (const auto& operation : recording.operations) names.push_back(operation->name());
  return names;
}

TEST(Operations, AreWhatTheUserSaid) {
  const Recording recording = recorded([](const Tensor& x) { return mean(softmax(x), {.axis = 0}); });
  EXPECT_THAT(names_in(recording), testing::ElementsAre("array", "softmax", "reduction"));
  EXPECT_EQ(shape_of(recording.results[0]), Dims{5});
}

TEST(Operations, HashTheirStructureAndNotTheirShapes) {
  const auto scaled = [](double factor, int64_t axis) {
    return [=](const Tensor& x) { return sum(x * factor, {.axis = axis}); };
  };
  const Digest hash = recorded(scaled(2, 0)).hash();
  EXPECT_EQ(recorded(scaled(2, 0), {DType::Float32, {70, 1}}).hash(), hash);
  EXPECT_NE(recorded(scaled(3, 0)).hash(), hash);
  EXPECT_NE(recorded(scaled(2, 1)).hash(), hash);
  EXPECT_NE(recorded(scaled(2, 0), {DType::Float64, {4, 5}}).hash(), hash);
}

TEST(Operations, AreLoweredOnceForEqualRecordings) {
  const auto formula = [](const Tensor& x) { return stddev(x); };
  EXPECT_EQ(TracedFormula(recorded(formula)).graph(), TracedFormula(recorded(formula)).graph());
}

TEST(Operations, NeedNoTraceAndHaveNoLimit) {
  Tensor x = arange(3);
  for (int64_t i = 0; i < 5 * kMaxOperations; ++i) x = -x;
  EXPECT_EQ(std::ssize(with_dependencies({Operation::of(x)})), 5 * kMaxOperations + 2);
}

TEST(Operations, FindTheirTraceFromAnyThread) {
  const Recording recording = recorded([](const Tensor& x) {
    std::thread([&] { pick(x, 0, 3); }).join();
    return x;
  });
  // The unused index still has to be in bounds in later calls.
  EXPECT_THAT(names_in(recording), Contains("pick"));
}

// Each operation infers its type without lowering, so the two must be held together.
TEST(Operations, LowerToTheShapesAndDTypesThatTheyInfer) {
  const std::vector<std::function<Tensor(const Tensor&)>> formulas = {
      [](const Tensor& x) { return isfinite(x) & (x > 1); },
      [](const Tensor& x) { return where(x > 0, x, 0.5); },
      [](const Tensor& x) { return matmul(x, transpose(x, {0, 2, 1})); },
      [](const Tensor& x) { return matmul(pick(pick(x, 0, 0), 1, 0), x); },
      [](const Tensor& x) { return matmul(x, pick(pick(x, 0, 0), 0, 0)); },
      [](const Tensor& x) { return log_softmax(x, {.axis = {0, 2}, .where = x > 0}); },
      [](const Tensor& x) { return layer_norm(x); },
      [](const Tensor& x) { return argmax(slice(x, 2, -2, {}, -2), {.axis = 1}); },
      [](const Tensor& x) { return cumsum(x); },
      [](const Tensor& x) { return moving(Summary::Count, x, 2); },
      [](const Tensor& x) { return grouped(Summary::Sum, x, arange(4), {.num_groups = 7, .axis = 1}); },
  };
  for (const DType dtype : {DType::Bool, DType::Int64, DType::Float16, DType::Float64}) {
    const Spec example(dtype, {3, 4, 5});
    for (const auto& formula : formulas) {
      const Recording recording = recorded(formula, example);
      const Graph graph = lower(recording);
      Binding binding({example}, {});
      ASSERT_TRUE(binding.extend(graph));
      EXPECT_EQ(binding[graph.outputs()[0]].shape, shape_of(recording.results[0])) << graph.to_string();
      EXPECT_EQ(graph.outputs()[0].dtype, recording.results[0].dtype()) << graph.to_string();
    }
  }
}

TEST(Rewrite, ReplacesOperationsAndRefusesAnotherType) {
  const Recording recording = recorded([](const Tensor& x) { return softmax(x) + 1; });
  const auto replacing_softmax = [&](const std::function<Tensor(const Tensor&)>& replacement) {
    return rewrite(recording, [&](const Operation& operation) {
      std::optional<Tensors> results;
      if (operation.name() == "softmax")
        operation.for_each_operand([&](const Tensor& x) { results = {replacement(x)}; });
      return results;
    });
  };
  const Recording changed = replacing_softmax([](const Tensor& x) { return exp(x); });
  EXPECT_THAT(names_in(changed), Not(Contains("softmax")));
  EXPECT_EQ(changed.hash(), recorded([](const Tensor& x) { return exp(x) + 1; }).hash());
  EXPECT_THAT([&] { replacing_softmax([](const Tensor& x) { return sum(x); }); },
              ThrowsMessage<InternalError>(HasSubstr("shape of softmax")));
}

}  // namespace
}  // namespace tilefold
