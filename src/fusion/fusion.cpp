#include "fusion/fusion.h"

#include "fusion/grouping.h"
#include "fusion/networks.h"
#include "fusion/online_softmax.h"
#include "fusion/shifted_sums.h"
#include "fusion/stage_writer.h"
#include "fusion/window_scans.h"
#include "support/arithmetic.h"
#include "transforms/scaled_statistics.h"

namespace tilefold {
namespace {

Program program_of(const BoundGraph& bound, const Placement& placement, const FusionLimits& limits) {
  Program program{.buffers = placement.buffers};
  group_stages(write_stages(bound, placement, limits.opens_extents, program), 4 * limits.kept_bytes, program);
  return program;
}

/// The nodes that were stored to avoid computing them twice, but turned out too large for local memory.
std::set<int> spilled(const Placement& placement, const Program& program, int64_t max_bytes) {
  std::vector<int64_t> tiles(program.buffers.size(), 1);
  for (const Kernel& kernel : program.kernels) {
    const int64_t count = checked_product(kernel.tile_extents) / kernel.points_in_a_burst(kBurstBytes);
    for (const auto& stage : kernel.stages) {
      for (const Operand& operand : stage->operands) {
        if (operand.is_local) tiles[operand.buffer] = count;
      }
    }
  }
  std::set<int> nodes;
  for (const auto& [node, buffer] : placement.kept) {
    const Spec& spec = program.buffers[buffer].spec;
    if (spec.size() / tiles[buffer] * bytes_of(spec.dtype) > max_bytes) nodes.insert(node);
  }
  return nodes;
}

Binding without_nodes(const Binding& binding, bool is_open) {
  if (!is_open) return {binding.inputs(), binding.scalars()};
  std::vector<Extents> shapes(binding.inputs().size());
  for (int64_t input = 0; input < std::ssize(shapes); ++input) shapes[input] = binding.input_extents(input);
  return binding.with_shapes(std::move(shapes));
}

}  // namespace

Program fuse_graph(const Graph& graph, const Binding& binding, std::span<const Spec* const> outs,
                   const FusionLimits& limits) {
  if (limits.scaled_statistics) {
    const Graph scaled = with_scaled_statistics(graph, *limits.scaled_statistics);
    Binding bound = without_nodes(binding, limits.opens_extents);
    bound.extend(scaled);
    FusionLimits rest = limits;
    rest.scaled_statistics.reset();
    return fuse_graph(scaled, bound, outs, rest);
  }
  if (const auto online = limits.has_online_softmax ? with_online_softmax(graph, binding) : std::nullopt)
    return fuse_graph(online->graph, online->binding, outs, limits);
  if (const auto online =
          limits.longest_held_row ? with_shifts_after_sums(graph, binding, *limits.longest_held_row) : std::nullopt)
    return fuse_graph(online->graph, online->binding, outs, limits);
  const std::optional<Graph> plain = limits.rescues ? std::nullopt : std::optional(graph.without_rescues());
  const Graph& fused = plain ? *plain : graph;
  const BoundGraph bound{fused, binding, lay_out(fused, binding), outs,
                         limits.isolates_products ? find_matrix_products(fused, binding) : MatrixProducts()};
  const Placement hopeful = place(bound, limits.state_scalars, {});
  Program program = program_of(bound, hopeful, limits);
  const std::set<int> recomputed = spilled(hopeful, program, limits.kept_bytes);
  if (!recomputed.empty()) program = program_of(bound, place(bound, limits.state_scalars, recomputed), limits);
  write_selections_as_networks(program, limits.network_rows);
  if (limits.splits_windows) write_windows_as_scans(program);
  return program;
}

Program fuse_into_rows(const Graph& graph, const Binding& binding, const FusionLimits& limits) {
  std::vector<Spec> results;
  results.reserve(graph.outputs().size());
  std::vector<const Spec*> outs(graph.outputs().size());
  std::ranges::transform(graph.outputs(), outs.begin(),
                         [&](Term result) { return &results.emplace_back(result.dtype, binding[result].shape); });
  return fuse_graph(graph, binding, outs, limits);
}

}  // namespace tilefold
