#include "backend/cpu/plan/paired_maps.h"

#include <algorithm>
#include <map>

#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "scalar/builder.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

bool is_unchecked_map(const Stage& stage) {
  return stage.is_map() && stage.outputs.checks.empty() && !stage.outputs.outline;
}

/// Whether the last stage's operands for one tile are still there when the costly map runs on the next.
bool may_wait_for(const Kernel& kernel, size_t costly) {
  const Stage& last = *kernel.stages.back();
  for (const Operand& wanted : last.operands) {
    for (size_t i = 0; i <= costly && wanted.is_local; ++i) {
      for (const Operand& other : kernel.stages[i]->operands) {
        const bool is_same_element =
            i == costly && other.stride_bytes == wanted.stride_bytes && other.offset_bytes == wanted.offset_bytes;
        if (other.is_output && other.buffer == wanted.buffer && !is_same_element) return false;
      }
    }
  }
  return true;
}

/// Loads come before stores. The last stage's store is the first, so that it is the one that is aligned.
PairedMaps pair_of(const Stage& last, const Stage& costly) {
  PairedMaps pair;
  Stage both = costly;
  both.operands.clear();
  std::map<std::pair<bool, int64_t>, int64_t> places;
  for (const auto& [is_output, is_of_last] : {std::pair(false, false), {false, true}, {true, true}, {true, false}}) {
    const Stage& own = is_of_last ? last : costly;
    for (int64_t i = 0; i < std::ssize(own.operands); ++i) {
      if (own.operands[i].is_output != is_output) continue;
      places[{is_of_last, i}] = std::ssize(both.operands);
      both.operands.push_back(own.operands[i]);
      pair.origins.push_back({is_of_last, i});
    }
  }
  both.outputs = {};
  Builder builder;
  Values results;
  for (const bool is_of_last : {true, false}) {
    const Sweep& own = (is_of_last ? last : costly).outputs;
    for (const auto& [kind, index] : own.sources)
      both.outputs.sources.push_back({kind, kind == Source::Kind::Operand ? places.at({is_of_last, index}) : index});
    for (const auto& [operand, value] : own.stores)
      both.outputs.stores.push_back({places.at({is_of_last, operand}), value + std::ssize(results)});
    results = concat(results, builder.call(own.body, builder.params(own.body.params)));
  }
  both.outputs.body = builder.finish(results);
  pair.stage = std::make_shared<const Stage>(std::move(both));
  return pair;
}

}  // namespace

std::optional<PairedMaps> paired_maps(const Kernel& kernel, const KernelTiling& tiling) {
  const Stage& last = *kernel.stages.back();
  if (!tiling.is_resident || tiling.tile_count <= tiling.cores * kMaxTasksPerCore || !has_large_outputs(last) ||
      !overwritten_buffers(kernel).empty())
    return std::nullopt;
  if (!is_unchecked_map(last) || last.outputs.body.cost() >= kExponentialCost || kernel.first_custom() != nullptr)
    return std::nullopt;
  for (size_t i = kernel.stages.size() - 1; i-- > 0;) {
    const Stage& costly = *kernel.stages[i];
    const auto feeds_last = [&](const Operand& operand) {
      return !operand.is_output ||
             (operand.is_local && std::ranges::count(last.operands, operand.buffer, &Operand::buffer) > 0);
    };
    if (!is_unchecked_map(costly) || costly.outputs.body.cost() < kExponentialCost || costly.shape != last.shape ||
        costly.tile_axes != last.tile_axes || !std::ranges::all_of(costly.operands, feeds_last) ||
        !may_wait_for(kernel, i))
      continue;
    PairedMaps pair = pair_of(last, costly);
    pair.costly = i;
    return pair;
  }
  return std::nullopt;
}

}  // namespace tilefold::cpu
