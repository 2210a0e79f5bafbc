#include <gmock/gmock.h>

#include "fusion/fusion.h"
#include "tilefold/tilefold.h"
#include "transforms/lower.h"

namespace tilefold {
namespace {

using testing::HasSubstr;

/// Per row, the Euclidean and the largest distance to a point.
Program distances() {
  const std::vector<Spec> inputs = {{DType::Float32, {5, 2}}, {DType::Float32, {2}}};
  Trace trace("distances");
  const Tensor rows = trace.input("rows", inputs[0]);
  const Tensor gap = abs(rows - trace.input("point", inputs[1]));
  const Graph graph = lower(std::move(trace).finish({vector_norm(gap, {.axis = 1}), max(gap, {.axis = 1})}));
  Binding binding(inputs, {});
  EXPECT_TRUE(binding.extend(graph));
  return fuse_graph(graph, binding, {});
}

TEST(Program, PrintsItsBuffersAndSweeps) {
  EXPECT_THAT(distances().to_string(),
              testing::AllOf(HasSubstr("buffer 1: point float32 (2,)"),
                             HasSubstr("stage vector_norm, max over (5, 2), reducing (1,)"),
                             HasSubstr("operand 1: in float32 buffer 1 + 0, strides (0, 4)"),
                             HasSubstr("fold #1 with max"), HasSubstr("store #0 to operand 2")));
}

TEST(Stage, VerifierNamesTheFaultAndPrintsTheStage) {
  const auto expect_fault = [](const char* message, void (*damage)(Stage&)) {
    Stage stage = *distances().kernels[0].stages[0];
    damage(stage);
    EXPECT_THAT([&] { stage.verify(); }, testing::ThrowsMessage<InternalError>(
                                             testing::AllOf(HasSubstr(message), HasSubstr("stage vector_norm"))));
  };
  expect_fault("out of range", [](Stage& s) { s.reduced.set(2); });
  expect_fault("lacks a stride", [](Stage& s) { s.operands[0].stride_bytes = {4}; });
  expect_fault("float32; expected int8", [](Stage& s) { s.operands[1].dtype = DType::Int8; });
  expect_fault("there is no state", [](Stage& s) { s.mutable_folds().pop_back(); });
  expect_fault("stored 0 times", [](Stage& s) { s.outputs.stores.pop_back(); });
  expect_fault("a mask is float32", [](Stage& s) { s.mutable_folds()[0].mask = 0; });
  expect_fault("only the sweep over outputs", [](Stage& s) { s.elements.stores = s.outputs.stores; });
}

}  // namespace
}  // namespace tilefold
