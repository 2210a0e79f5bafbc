#include "backend/ascend/describe.h"

#include <fmt/format.h>

#include "backend/plan/custom_report.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

constexpr ReasonTexts kAscendReasons = {
    .unsplit_scan = "this scan cannot be shared among cores, or is too short to gain by that",
    .unshared_body = "the platform's blocks have one sub-block each"};

SweepPlan with_calls(SweepPlan plan, const VectorCalls& calls, int64_t planes) {
  plan.peak_buffers = planes;
  for (const VectorCall& call : calls) {
    std::vector<std::string> names;
    for (const Instruction& instruction : call.body.instructions) {
      if (!instruction.operands().empty()) names.emplace_back(info_of(instruction.op).name);
    }
    // Without registers, no two operations are chained.
    for (; !call.tensor_calls.empty() && !names.empty(); names.erase(names.begin())) plan.chains.push_back({names[0]});
    if (!names.empty()) plan.chains.push_back(std::move(names));
  }
  return plan;
}

StageReport report_of(const Stage& stage, const VectorStage& device, const VectorTiling& tiled) {
  StageReport report{tiled.layout, {}, tiled.tiling};
  for (const Axis& axis : tiled.layout.axes) report.axis_stride.push_back(axis.stride_bytes[0]);
  const StageNeeds needs = device.needs();
  const int64_t element_planes = ceil_div(needs.elements.total(1), kWordBytes);
  const int64_t output_planes = ceil_div(needs.outputs.total(1), kWordBytes);
  report.sweeps.push_back(with_calls(outline_of(stage, stage.main_sweep()), device.usual_calls(), element_planes));
  if (stage.is_map()) return report;
  if (device.is<ResidentLoop>()) {
    report.sweeps[0].name = device.name;
    return report;
  }
  report.sweeps.push_back(
      with_calls(outline_of(stage, stage.outputs), device.after, stage.has_scan() ? element_planes : output_planes));
  return report;
}

/// A custom operation and its neighbouring maps run as one Ascend stage. This reports each of those stages of the
/// kernel, starting at `first`.
std::vector<StageReport> reports_of_run(const Kernel& kernel, size_t first, const VectorStage& device,
                                        const VectorTiling& tiled) {
  const auto members = std::span(kernel.stages).subspan(first, device.as<CustomLoop>()->stage_count);
  const Stage& custom = **std::ranges::find_if_not(members, &Stage::is_map);
  const TilingData& data = tiled.plan.data;
  Dims tile = custom.shape;
  for (int64_t axis = 0; axis <= data.a_split_axis; ++axis) {
    if (!device.reduced[axis]) tile[axis] = axis == data.a_split_axis ? data.a_chunk_length : 1;
  }
  StageReport shared = report_of_body(custom, tile, std::max<int64_t>(data.used_cores, 1));
  shared.tiling.local = tiled.tiling.local;
  std::vector<StageReport> reports;
  for (const auto& stage : members) reports.emplace_back(shared).sweeps = {outline_of(*stage, stage->main_sweep())};
  return reports;
}

/// What a custom operation and its neighbours pass to each other never leaves local memory.
void discount_kept_buffers(const Kernel& kernel, const std::set<int64_t>& kept, KernelPlan& plan) {
  for (const auto& stage : kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      if (!kept.contains(stage->operands[i].buffer)) continue;
      const bool is_output = stage->operands[i].is_output;
      (is_output ? plan.bytes_written : plan.bytes_read) -= stage->bytes_of_operand(i);
      if (is_output) plan.workspace_bytes -= stage->bytes_of_operand(i);
    }
  }
}

/// A product is shown as rows, the summed axis and columns. Its A chunks are the Cubes' tiles or panels.
KernelPlan plan_of_product(const KernelSummarizer& summarizer, const Kernel& kernel, const ProductTiling& product) {
  const Feed& feed = product.feed;
  const int64_t rows = product.batches * product.rows;
  const MatrixLayout& left = product.arrays[product.left];
  StageReport report{{.axes = {{rows, {}}, {product.depth, {}}, {product.columns, {}}}},
                     {left.row_stride, left.step, 0}};
  const int64_t staged = kStagedBytes / bytes_of(kernel.stages[0]->operands[0].dtype);
  report.tiling.data = {
      .a_total = rows * product.columns,
      .a_split_axis = feed.is_by_columns != 0 ? 2 : 0,
      .a_chunk_length = feed.chunks > 0 ? kSubBlocks * feed.chunks_per_half * feed.lines_per_chunk : product.tile_rows,
      .a_chunk_count = feed.chunks > 0 ? ceil_div(feed.chunks, kSubBlocks * feed.chunks_per_half)
                                       : product.batches * ceil_div(product.rows, product.tile_rows) *
                                             ceil_div(product.columns, product.tile_columns),
      .r_split_axis = 1,
      .r_chunk_length = std::min(product.depth, staged),
      .r_chunk_count = ceil_div(product.depth, staged)};
  deal_to_cores(report.tiling.data, product.blocks);
  report.sweeps = {outline_of(*kernel.stages[0], kernel.stages[0]->elements)};
  KernelPlan plan = summarizer.summarize(kernel, {report}, false);
  plan.template_name = "cube";
  plan.reasons = {fmt::format("it is a matrix product, so the Cubes take it in tiles of {} x {}", product.tile_rows,
                              product.tile_columns)};
  if (feed.chunks > 0) {
    plan.sub_blocks = kSubBlocks;
    plan.reasons.push_back(fmt::format("the next kernel takes whole {}, so each Cube hands them to its two sub-blocks",
                                       feed.is_by_columns != 0 ? "columns" : "rows"));
  }
  return plan;
}

/// `stages` and `tilings` point to the kernel's first stage, and are moved past its last.
KernelPlan plan_of_kernel(const KernelSummarizer& summarizer, const Kernel& kernel, const Platform& platform,
                          const VectorStage*& stages, const VectorTiling*& tilings) {
  if (stages->is<ProductLoop>()) {
    ++stages;
    return plan_of_product(summarizer, kernel, tilings++->product.tiling);
  }
  if (stages->is<ResidentLoop>()) {
    const Stage& leading = **std::ranges::find_if(kernel.stages, &Stage::has_folds);
    return summarizer.summarize(kernel, {report_of(leading, *stages++, *tilings++)}, true);
  }
  std::vector<StageReport> reports;
  std::set<int64_t> kept;
  int64_t sharers = 1;
  const VectorStage* const first = stages;
  for (; reports.size() < kernel.stages.size(); ++stages, ++tilings) {
    if (!stages->is<CustomLoop>()) {
      reports.push_back(report_of(*kernel.stages[reports.size()], *stages, *tilings));
      continue;
    }
    reports = concat(reports, reports_of_run(kernel, reports.size(), *stages, *tilings));
    kept.insert(stages->as<CustomLoop>()->kept.begin(), stages->as<CustomLoop>()->kept.end());
    sharers = std::clamp<int64_t>(tilings->plan.data.used_cores, 1, platform.sub_blocks);
  }
  const bool is_resident = stages == first + 1 && kernel.stages.size() > 1;
  KernelPlan plan = summarizer.summarize(kernel, reports, is_resident);
  if (!is_resident) discount_kept_buffers(kernel, kept, plan);
  summarizer.describe_sharing(kernel, sharers, plan);
  return plan;
}

}  // namespace

std::vector<KernelPlan> describe_program(const FittedProgram& fitted, const Platform& platform) {
  const Version& version = fitted.program.versions[fitted.tilings.version];
  const KernelSummarizer summarizer(version.program, platform, kAscendReasons);
  const VectorStage* stages = version.stages.data();
  const VectorTiling* tilings = fitted.tilings.stages.data();
  std::vector<KernelPlan> plans;
  plans.reserve(version.program.kernels.size());
  for (const Kernel& kernel : version.program.kernels)
    plans.push_back(plan_of_kernel(summarizer, kernel, platform, stages, tilings));
  if (version.kind == Version::Kind::Triangular) {
    plans[0].template_name = "triangular";
    plans[0].sub_blocks = kSubBlocks;
    plans[0].reasons = {"its rows are short, so the Cubes multiply them by a triangle of ones",
                        "the sub-blocks scan only the tiles that have an infinity or a NaN"};
  }
  return plans;
}

}  // namespace tilefold::ascend
