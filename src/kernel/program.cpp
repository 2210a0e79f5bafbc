#include "kernel/program.h"

#include <algorithm>
#include <cstdlib>

#include "support/arithmetic.h"
#include "support/text.h"

namespace tilefold {

std::string Kernel::name() const {
  std::vector<std::string> names;
  for (const auto& stage : stages) {
    if (!stage->is_map() && std::ranges::count(names, stage->name) == 0) names.push_back(stage->name);
  }
  return names.empty() ? "map" : comma_separated(names, std::identity());
}

int64_t Kernel::points_in_a_burst(int64_t bytes) const {
  if (tile_extents.empty()) return 1;
  const int64_t last = tile_extents.size() - 1;
  int64_t points = 1;
  for (const auto& stage : stages) {
    const Operand& leading = stage->operands[0];
    const int64_t stride = std::abs(leading.stride_bytes[stage->tile_axes[last]]);
    if (stride > 0 && !leading.is_index() && !stage->is_map()) points = std::max(points, ceil_div(bytes, stride));
  }
  return std::min(points, tile_extents[last]);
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
