#include "backend/cuda/codegen/body_source.h"

#include <algorithm>

#include "backend/cuda/codegen/stage_source.h"
#include "backend/cuda/limits.h"
#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::cuda {
namespace {

std::string_view element_type(DType dtype) {
  if (!is_half(dtype)) return c_type(dtype);
  return dtype == DType::Float16 ? "Float16" : "BFloat16";
}

std::string argument_text(const GpuStage& stage, int64_t argument) {
  const CustomStage& call = *stage.stage->as<CustomStage>();
  const auto& [dtype, axes, batch_rank] = call.use->arguments[argument];
  const auto [kind, index] = call.sources[argument];
  if (kind == Source::Kind::Scalar) {
    const std::vector<int64_t> taken = scalars_taken(*stage.stage);
    return fmt::format("widened(scalar<{}>(part.arguments.scalars[{}]))", element_type(dtype),
                       std::ranges::find(taken, index) - taken.begin());
  }
  const bool is_input = argument < call.use->input_count;
  std::string text = fmt::format("tile_at<{}{}, {}, /*kIsLocal=*/{}", is_input ? "const " : "", element_type(dtype),
                                 index, stage.operands[index].is_local);
  for (const int64_t axis : list_of(axes)) text += fmt::format(", {}", axis);
  return text + (is_input && axes.none() ? ">(part, batch)()" : ">(part, batch)");
}

}  // namespace

void expect_cuda_bodies(const Program& program) {
  for (const Kernel& kernel : program.kernels) {
    for (const auto& stage : kernel.stages) {
      if (!stage->is<CustomStage>()) continue;
      const CustomArgs& args = stage->as<CustomStage>()->use->op->args;
      if (args.cuda.empty()) kCudaSupport.refuse({Feature::HostOnlyBodies, args.name, "cuda"});
      if (args.check) kCudaSupport.refuse({Feature::CheckedBodies, args.name});
    }
  }
}

void write_body_call(const std::string& stage_name, const GpuStage& stage, std::span<const Access> accesses,
                     TextWriter& out) {
  const CustomUse& use = *stage.stage->as<CustomStage>()->use;
  const CustomArgs& args = use.op->args;
  if (std::ranges::count(accesses.first(stage.operands.size()), Access::Bytes) > 0)
    fail<ValueError>("an array of {} is not aligned to its elements; pass a copy", args.name);

  out.line("static constexpr int kBatchRank = {};", use.batch_rank);
  out.block(fmt::format("static TILEFOLD_INLINE void call(const Part<{}>& part, int64_t batch)", stage_name), [&] {
    std::vector<std::string> names;
    while (names.size() < use.arguments.size()) {
      out.line("const auto x{} = {};", names.size(), argument_text(stage, std::ssize(names)));
      names.push_back(fmt::format("x{}", names.size()));
    }
    for (const auto& [input, result] : args.in_place) {
      out.line("copy_tile({}, {});", names[input], names[use.input_count + result]);
      names[input] = names[use.input_count + result];
    }
    if (args.sync_slots > 0) out.line("zero_tile({});", names.back());
    out.line("{}({});", CustomSources(&CustomArgs::cuda).add(*use.op), comma_separated(names, std::identity()));
  });
}

}  // namespace tilefold::cuda
