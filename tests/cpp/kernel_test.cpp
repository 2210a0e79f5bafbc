#include <gmock/gmock.h>

#include "backend/cpu/cpu.h"
#include "backend/interp/interp.h"
#include "fusion/lower.h"
#include "random_arrays.h"
#include "scalar/reducers.h"

namespace tilefold {
namespace {

using testing::HasSubstr;

/// Per row, the Euclidean and the largest distance to a point: a graph that no named reduction builds.
Kernel distances() {
  Graph graph("distances");
  const Tensors inputs = {graph.input("rows", DType::Float32, 2), graph.input("point", DType::Float32, 1)};
  const Tensor gap = graph.map(inputs, [](const Values& v) { return abs(v[0] - v[1]); });
  const Tensor square = graph.map({gap}, [](const Values& v) { return v[0] * v[0]; });
  const AxisSet last(0b10);
  const Tensor total = graph.reduce(op_reducer(Op::Add, DType::Float32), {square}, {}, last)[0];
  graph.output({graph.map({total}, [](const Values& v) { return sqrt(v[0]); }), last});
  graph.output({graph.reduce(op_reducer(Op::Max, DType::Float32), {gap}, {}, last)[0], last});
  return lower(graph);
}

void expect_distances(const std::function<std::unique_ptr<Executable>(const Problem&)>& prepare) {
  std::array<float, 4> rows = {4, 5, 6, -11};
  std::array<float, 2> point = {1, 1};
  std::array<float, 2> euclidean = {};
  std::array<float, 2> largest = {};
  const Spec pair(DType::Float32, {2});
  const std::array<Spec, 4> specs = {Spec(DType::Float32, {2, 2}), pair, pair, pair};
  const std::array<void*, 4> operands = {rows.data(), point.data(), euclidean.data(), largest.data()};
  prepare(bind_kernel(std::make_shared<Kernel>(distances()), {2, 2}, specs))->run(operands, RunMode::Store);
  EXPECT_THAT(euclidean, testing::ElementsAre(5, 13));
  EXPECT_THAT(largest, testing::ElementsAre(4, 12));
}

TEST(Kernel, HasSeveralInputsFoldsAndOutputs) { expect_distances(interp::prepare); }

TEST(CpuKernel, HasSeveralInputsFoldsAndOutputs) {
  expect_distances(
      [](const Problem& problem) { return cpu::prepare(problem, tile_for_cpu(problem, Platform::named("host")), 1); });
}

TEST(Kernel, PrintsItsOperandsAndSweeps) {
  EXPECT_THAT(distances().to_string(),
              testing::AllOf(testing::StartsWith("kernel distances over 2 axes, reducing (1,)"),
                             HasSubstr("operand 1: in float32 point"), HasSubstr("fold #1 with max"),
                             HasSubstr("store #0 to operand 2")));
}

TEST(Kernel, VerifierNamesTheFaultAndPrintsTheKernel) {
  const auto expect_fault = [](const char* message, void (*damage)(Kernel&)) {
    Kernel kernel = distances();
    damage(kernel);
    EXPECT_THAT([&] { kernel.verify(); }, testing::ThrowsMessage<InternalError>(
                                              testing::AllOf(HasSubstr(message), HasSubstr("kernel distances"))));
  };
  expect_fault("out of range", [](Kernel& k) { k.reduced.set(2); });
  expect_fault("indexing map", [](Kernel& k) { k.operands[0].map.axes = {1, 1}; });
  expect_fault("float32; expected int8", [](Kernel& k) { k.operands[1].dtype = DType::Int8; });
  expect_fault("there is no state", [](Kernel& k) { std::swap(k.sweeps[0], k.sweeps[1]); });
  expect_fault("stored 0 times", [](Kernel& k) { k.sweeps[1].stores.pop_back(); });
  expect_fault("a mask is float32", [](Kernel& k) { k.sweeps[0].folds[0].mask = 0; });
}

TEST(Kernel, MayTakeAnOperandFromAnInnerKernel) {
  Kernel outer = distances();
  outer.operands[1].producer = std::make_shared<Kernel>(distances());
  outer.verify();
  EXPECT_THAT(outer.to_string(), HasSubstr(" from kernel distances"));
  std::swap(outer.operands[0].producer, outer.operands[1].producer);
  EXPECT_THROW(outer.verify(), InternalError);
}

}  // namespace
}  // namespace tilefold
