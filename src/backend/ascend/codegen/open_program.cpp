#include "backend/ascend/codegen/open_program.h"

#include <numeric>

namespace tilefold::ascend {
namespace {

/// They ignore the example, so that the emitted code does too. They are of a moderate size, unless a product of so many
/// would then overflow.
std::vector<int64_t> typical_extents(const std::vector<OpenExtent>& extents) {
  std::vector<int64_t> hints(extents.size());
  std::iota(hints.begin(), hints.end(), hints.size() <= 6 ? 101 : 3);
  return hints;
}

}  // namespace

OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits) {
  limits.opens_extents = true;
  VectorProgram program;
  OpenShapes open = open_shapes(graph, example, typical_extents, [&](const Binding& binding) {
    program = vector_program(graph, binding, platform, limits);
  });
  return {std::move(open.extents), std::move(open.binding), std::move(program)};
}

}  // namespace tilefold::ascend
