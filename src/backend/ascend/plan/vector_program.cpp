#include "backend/ascend/plan/vector_program.h"

#include "backend/ascend/plan/lowering.h"

namespace tilefold {
namespace {

void add_stages(const Kernel& kernel, const Platform& platform, VectorProgram& program) {
  size_t next = 0;
  const auto add_up_to = [&](size_t end) {
    for (; next < end; ++next)
      program.stages.push_back(vector_stage(program.streaming, *kernel.stages[next], platform));
  };
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    if (!kernel.stages[i]->is<CustomStage>()) continue;
    const CustomRun run = custom_run(kernel, i, next);
    add_up_to(run.first);
    program.stages.push_back(vector_stage(program.streaming, run, platform));
    next += run.members.size();
  }
  add_up_to(kernel.stages.size());
}

}  // namespace

VectorProgram vector_program(const Graph& traced, const Binding& binding, const Platform& platform,
                             FusionLimits limits) {
  const Graph graph = traced.with_checks_as_outputs();
  std::vector<Spec> results;
  for (const Term& output : graph.outputs()) results.emplace_back(output.dtype, binding[output].shape);
  std::vector<const Spec*> outs;
  outs.reserve(results.size());
  for (const Spec& result : results) outs.push_back(&result);

  VectorProgram program;
  limits.rescues = false;
  limits.kept_bytes = 0;
  program.streaming = fuse_graph(graph, binding, outs, limits);
  for (const Kernel& kernel : program.streaming.kernels) add_stages(kernel, platform, program);
  if (program.stages.size() == 1 || !graph.custom_operations().empty()) return program;
  limits.kept_bytes = int64_t{1} << 60;
  program.keeping = fuse_graph(graph, binding, outs, limits);
  program.resident = resident_stage(program.keeping, platform);
  return program;
}

VectorTilings tile_program(const VectorProgram& program, const Platform& platform,
                           std::optional<int64_t> block_length) {
  VectorTilings tilings;
  if (program.resident) tilings.resident = try_tiling(*program.resident, platform);
  if (tilings.resident && settles_the_choice(tilings.resident->plan, limits_of(platform))) return tilings;
  double cycles = 0;
  for (const VectorStage& stage : program.stages)
    cycles += tilings.stages.emplace_back(tile_stage(stage, platform, block_length)).plan.cycles;
  if (tilings.resident && !prefers_resident(tilings.resident->plan, cycles, static_cast<int>(program.stages.size())))
    tilings.resident.reset();
  return tilings;
}

FittedProgram fit_program(const Graph& graph, const Binding& binding, const Platform& platform,
                          std::optional<int64_t> block_length) {
  const auto attempt = [&](const FusionLimits& limits) {
    FittedProgram fitted{limits, vector_program(graph, binding, platform, limits)};
    fitted.tilings = tile_program(fitted.program, platform, block_length);
    return fitted;
  };
  try {
    return attempt({});
  } catch (const NoRoom&) {
    return attempt({.state_scalars = 1});
  }
}

}  // namespace tilefold
