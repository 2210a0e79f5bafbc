#include "backend/ascend/plan/vector_program.h"

#include <algorithm>

#include "backend/ascend/plan/lowering.h"
#include "backend/plan/plain_form.h"
#include "fusion/matrix_products.h"

namespace tilefold {
namespace {

void add_stages(const Kernel& kernel, const Platform& platform, Version& version) {
  size_t next = 0;
  const auto add_up_to = [&](size_t end) {
    for (; next < end; ++next) version.stages.push_back(vector_stage(version.program, *kernel.stages[next], platform));
  };
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    if (!kernel.stages[i]->is<CustomStage>()) continue;
    const CustomRun run = custom_run(kernel, i, next);
    add_up_to(run.first);
    version.stages.push_back(vector_stage(version.program, run, platform));
    next += run.members.size();
  }
  add_up_to(kernel.stages.size());
}

/// Gives false unless the version has kernels of several stages, and each of those can be one resident stage.
bool add_resident_stages(const Platform& platform, const std::optional<Program>& plain, Version& version) {
  for (const Kernel& kernel : version.program.kernels) {
    if (kernel.stages.size() == 1) {
      add_stages(kernel, platform, version);
    } else if (std::optional<VectorStage> resident = resident_stage(version.program, kernel, platform, plain)) {
      version.stages.push_back(std::move(*resident));
    } else {
      return false;
    }
  }
  return std::ranges::any_of(version.stages, &VectorStage::is<ResidentLoop>);
}

/// A stage may be fed if it reads the product before it in one way only, and from its start.
void find_fed_operands(std::vector<VectorStage>& stages) {
  for (size_t i = 1; i < stages.size(); ++i) {
    if (!stages[i - 1].is<ProductLoop>() || stages[i].is<ProductLoop>()) continue;
    const VectorOperand& product = stages[i - 1].operands.back();
    const std::vector<VectorOperand>& operands = stages[i].operands;
    const auto read = std::ranges::find(operands, product.buffer, &VectorOperand::buffer);
    if (std::ranges::count(operands, product.buffer, &VectorOperand::buffer) == 1 && read->offset == product.offset)
      stages[i].fed_operand = static_cast<int>(read - operands.begin());
  }
}

class VersionWriter {
 public:
  VersionWriter(const Graph& traced, const Binding& binding, const Platform& platform, FusionLimits limits)
      : graph_(traced.with_checks_as_outputs()), binding_(binding), platform_(platform), limits_(limits) {
    limits_.network_rows = 0;
    limits_.rescues = false;
    limits_.scaled_statistics = ScaledScope::Moments;
    limits_.has_online_softmax = false;
  }

  VectorProgram write() && {
    using enum Version::Kind;
    const Version plain = streaming(Streaming);
    if (!find_matrix_products(graph_, binding_).sums.empty()) {
      const Version cube = streaming(Cube);
      offer_resident(CubeResident, cube);
      offer(cube);
    }
    const auto* const scan = plain.stages.size() == 1 ? plain.stages[0].as<ScanLoop>() : nullptr;
    if (scan != nullptr && scan->is_plain_sum) offer({Triangular, plain.program, plain.stages});
    // The plain version serves the few shapes that the Cube cannot take.
    if (program_.versions.empty()) offer_resident(Resident, plain);
    program_.versions.push_back(plain);
    return std::move(program_);
  }

 private:
  Version fused(Version::Kind kind, int64_t kept_bytes) const {
    Version version{kind, {}};
    FusionLimits limits = limits_;
    limits.kept_bytes = kept_bytes;
    limits.isolates_products = version.is_mixed();
    version.program = fuse_into_rows(graph_, binding_, limits);
    return version;
  }

  Version streaming(Version::Kind kind) const {
    Version version = fused(kind, 0);
    for (const Kernel& kernel : version.program.kernels) add_stages(kernel, platform_, version);
    return version;
  }

  void offer_resident(Version::Kind kind, const Version& streaming) {
    if (streaming.stages.size() == 1 || !graph_.custom_operations().empty()) return;
    FusionLimits limits = limits_;
    limits.kept_bytes = int64_t{1} << 60;
    Version version = fused(kind, limits.kept_bytes);
    // A vector function cannot branch on a statistic, but calls on tensors can.
    const std::optional<Program> plain =
        platform_.has_registers ? std::nullopt : plain_form_of(version.program, {graph_, binding_, limits});
    if (add_resident_stages(platform_, plain, version)) offer(std::move(version));
  }

  void offer(Version version) {
    const bool needs_products = version.is_mixed() && version.kind != Version::Kind::Triangular;
    if (needs_products && std::ranges::none_of(version.stages, &VectorStage::is<ProductLoop>)) return;
    if (std::ranges::any_of(version.stages, [](const VectorStage& stage) { return stage.refusal.has_value(); })) return;
    find_fed_operands(version.stages);
    program_.versions.push_back(std::move(version));
  }

  Graph graph_;
  const Binding& binding_;
  const Platform& platform_;
  FusionLimits limits_;
  VectorProgram program_;
};

/// Gives nothing if the version cannot run. The plain one must, and throws if it does not fit.
std::optional<std::vector<VectorTiling>> tile_version(const Version& version, bool is_plain, const Platform& platform,
                                                      std::optional<int64_t> block_length, VersionCost& cost) {
  const DeviceLimits limits = version.is_mixed() ? in_whole_blocks(limits_of(platform)) : limits_of(platform);
  if (limits.cores == 0) return std::nullopt;
  std::vector<VectorTiling> tilings;
  for (const VectorStage& stage : version.stages) {
    VectorTiling* const feeder = stage.fed_operand ? &tilings.back() : nullptr;
    tilings.push_back(version.kind == Version::Kind::Triangular ? tile_triangular(stage, limits)
                                                                : tile_stage(stage, limits, block_length, feeder));
    if (is_plain) check_fits(stage, tilings.back(), platform, block_length);
    cost.add(tilings.back().plan, limits);
    if (!cost.is_possible() && !is_plain) return std::nullopt;
  }
  return tilings;
}

}  // namespace

VectorProgram vector_program(const Graph& traced, const Binding& binding, const Platform& platform,
                             FusionLimits limits) {
  return VersionWriter(traced, binding, platform, limits).write();
}

VectorTilings tile_program(const VectorProgram& program, const Platform& platform,
                           std::optional<int64_t> block_length) {
  VectorTilings best;
  std::optional<double> least_cycles;
  for (size_t index = 0; index < program.versions.size(); ++index) {
    const Version& version = program.versions[index];
    VersionCost cost;
    auto tilings = tile_version(version, &version == &program.plain(), platform, block_length, cost);
    if (!tilings || (least_cycles && *least_cycles <= cost.cycles())) continue;
    best = {index, std::move(*tilings)};
    least_cycles = cost.cycles();
    if (cost.settles_the_choice()) break;
  }
  return best;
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
