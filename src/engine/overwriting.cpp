#include "engine/overwriting.h"

#include <algorithm>

namespace tilefold {

bool may_fail(const Program& program) {
  return std::ranges::any_of(program.kernels, [](const Kernel& kernel) {
    return std::ranges::any_of(kernel.stages, [](const auto& stage) {
      return !stage->outputs.checks.empty() || stage->template is<ScatterStage>();
    });
  });
}

bool works_in_place(const Program& program, int64_t input, int64_t output) {
  const Kernel& kernel = program.kernels.back();
  const Stage& last = *kernel.stages.back();
  const auto store = std::ranges::find(last.operands, output, &Operand::buffer);
  const bool stores_where_it_reads =
      last.visit([](const OneOf<MapStage, ScanStage> auto&) { return true; },
                 [](const OneOf<FoldStage, ScatterStage, WindowStage, SortStage, CustomStage> auto&) { return false; });
  if (!stores_where_it_reads || store == last.operands.end()) return false;
  // An earlier map may run in a pipeline with this one, and so read a row after it has been overwritten.
  const auto maps_input = [&](const auto& stage) {
    return stage->is_map() && std::ranges::count(stage->operands, input, &Operand::buffer) > 0;
  };
  const auto is_earlier_map = [&](const Kernel& other) {
    return &other != &kernel && std::ranges::any_of(other.stages, maps_input);
  };
  if (last.is_map() && std::ranges::any_of(program.kernels, is_earlier_map)) return false;
  // A map that is cut into regions stores in several places.
  if (last.bytes_of_operand(store - last.operands.begin()) <
      program.buffers[output].spec.size() * bytes_of(store->dtype))
    return false;
  return std::ranges::all_of(kernel.stages, [&](const auto& stage) {
    return std::ranges::all_of(stage->operands, [&](const Operand& load) {
      return load.buffer != input ||
             (!load.is_address && stage->shape == last.shape && stage->tile_axes == last.tile_axes &&
              load.offset_bytes == store->offset_bytes && load.stride_bytes == store->stride_bytes &&
              bytes_of(load.dtype) == bytes_of(store->dtype));
    });
  });
}

}  // namespace tilefold
