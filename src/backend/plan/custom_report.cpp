#include "backend/plan/custom_report.h"

namespace tilefold {

StageReport report_of_body(const Stage& stage, const Dims& tile, int64_t cores) {
  StageReport report;
  std::vector<Axis>& axes = report.layout.axes;
  const int64_t item_bytes = bytes_of(stage.operands[0].dtype);
  const auto add_axis = [&](int64_t extent, int64_t stride_bytes) {
    axes.push_back({extent});
    report.axis_stride.push_back(stride_bytes / item_bytes);
  };
  Cut cut;
  if (stage.runs_whole()) {
    add_axis(1, 0);
    add_axis(stage.bytes_of_operand(0) / item_bytes, item_bytes);
  }
  for (int64_t axis = 0; axis < stage.shape.size() && !stage.runs_whole(); ++axis) {
    if (stage.reduced[axis] != Layout::is_reduced(std::ssize(axes))) add_axis(1, 0);
    if (!stage.reduced[axis] && (axes.empty() || tile[axis] < stage.shape[axis])) cut = {std::ssize(axes), tile[axis]};
    add_axis(stage.shape[axis], stage.operands[0].stride_bytes[axis]);
  }
  if (axes.size() == 1) add_axis(1, 0);

  const std::vector<int64_t> extents = extents_of(report.layout);
  TilingData& data = report.tiling.data;
  data = TileSpace(extents.data(), static_cast<int>(extents.size())).describe(cut, {1, extents[1]});
  deal_to_cores(data, cores);
  report.layout.output_count = data.a_total;
  report.sweeps = {outline_of(stage, stage.elements)};
  return report;
}

StageReport report_of_tiled_body(const Stage& stage, const Dims& tile_axes, int64_t cores) {
  Dims tile = stage.shape;
  for (int64_t i = 0; i < stage.tile_axes.size(); ++i) tile[stage.tile_axes[i]] = tile_axes[i];
  return report_of_body(stage, tile, cores);
}

}  // namespace tilefold
