#include "kernel/program.h"

#include <algorithm>
#include <cstdlib>

#include "support/arithmetic.h"
#include "support/text.h"

namespace tilefold {

std::string Kernel::name() const {
  std::vector<std::string> names;
  for (const auto& stage : stages) {
    if (stage->name != "map" && std::ranges::count(names, stage->name) == 0) names.push_back(stage->name);
  }
  return names.empty() ? "map" : comma_separated(names, std::identity());
}

const Stage* Kernel::first_custom() const {
  const auto found = std::ranges::find_if(stages, [](const auto& stage) { return stage->template is<CustomStage>(); });
  return found == stages.end() ? nullptr : found->get();
}

int64_t Kernel::least_tile_stride() const {
  int64_t least = 0;
  for (const auto& stage : stages) {
    const Operand& leading = stage->operands[0];
    if (tile_extents.empty() || leading.is_index()) continue;
    const int64_t stride = std::abs(leading.stride_bytes[stage->tile_axes[tile_extents.size() - 1]]);
    // A tile of a map is one run of memory, unless an axis further out is no tile axis.
    bool is_cut_into_runs = !stage->is_map();
    for (int64_t axis = 0; axis < stage->shape.size(); ++axis) {
      if (std::ranges::count(stage->tile_axes, axis) == 0 && stage->shape[axis] > 1 &&
          std::abs(leading.stride_bytes[axis]) > stride)
        is_cut_into_runs = true;
    }
    if (!is_cut_into_runs) continue;
    if (stride > 0 && (least == 0 || stride < least)) least = stride;
  }
  return least;
}

int64_t Kernel::points_in_a_burst(int64_t bytes) const {
  const int64_t stride = least_tile_stride();
  return stride == 0 ? 1 : std::min(ceil_div(bytes, stride), tile_extents[tile_extents.size() - 1]);
}

std::string Program::to_string() const {
  TextWriter out;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    out.line("buffer {}: {}{} {} {}", i, buffer.is_local ? "local " : "", buffer.name, name_of(buffer.spec.dtype),
             tuple_text(buffer.spec.shape));
  }
  out.line("scalars {}", scalars.to_string());
  for (const Kernel& kernel : kernels) {
    out.block(fmt::format("kernel {} tiled over {}", kernel.name(), tuple_text(kernel.tile_extents)), [&] {
      for (const auto& stage : kernel.stages) out.lines(stage->to_string());
    });
  }
  return out.text();
}

}  // namespace tilefold
