// How long it takes to tile a reduction of a new shape, with the liveness analysis and the filling of TilingData.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "api/reductions.h"
#include "backend/ascend/plan/lowering.h"
#include "backend/ascend/plan/vector_tiling.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "engine/plan.h"
#include "support/text.h"

namespace tilefold {
namespace {

double microseconds_to_tile(const Dims& shape, const Axes& axes, const Platform& platform) {
  constexpr int kRuns = 200;
  const View x(nullptr, Spec(DType::Float32, shape));
  const ReduceArgs args{.axis = axes};
  const ReductionRequest request(Reduction::Sum, x, args);
  const Graph& graph = *request.graph();
  const Program program = program_for(graph, checked_binding(graph, request.arguments()), request.arguments());
  const auto& stage = program.kernels.at(0).stages.at(0);
  const Problem problem = problem_of(stage);
  const VectorStage on_device = platform.is_cpu ? VectorStage() : vector_stage(program, *stage, platform);
  const DeviceLimits limits = platform.is_cpu ? DeviceLimits() : limits_of(platform);
  std::vector<double> samples;
  while (samples.size() < 15) {
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < kRuns; ++run) {
      if (platform.is_cpu) {
        tile_for_cpu(problem, platform, {});
      } else {
        tile_stage(on_device, limits, {});
      }
    }
    samples.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
                      kRuns);
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace
}  // namespace tilefold

int main() {
  using namespace tilefold;
  const std::vector<std::pair<Dims, Axes>> cases = {{{1 << 25}, 0},
                                                    {{8192, 4096}, 1},
                                                    {{8192, 4096}, 0},
                                                    {{256, 64}, 1},
                                                    {{4'000'000, 3}, 0},
                                                    {{8, 1'000'000}, 1},
                                                    {{365, 180, 360}, {1, 2}},
                                                    {{64, 64, 56, 56}, {0, 2, 3}},
                                                    {{16, 24, 32, 40, 48}, {1, 3}}};
  fmt::print("{:40}{:>10}{:>10}  (µs)\n", "sum of float32", "host", "ascend950");
  for (const auto& [shape, axes] : cases) {
    fmt::print("{:40}{:10.1f}{:10.1f}\n", tuple_text(shape) + " along " + tuple_text(axes.list),
               microseconds_to_tile(shape, axes, Platform::named("host")),
               microseconds_to_tile(shape, axes, Platform::named("ascend950")));
  }
}
