#include "backend/cuda/job.h"

#include <algorithm>

#include "backend/cuda/codegen/stage_source.h"
#include "backend/plan/lifetimes.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxParameterBytes = 32764;

using Words = std::vector<Word>;
using Fields = std::vector<Launch::Field>;

Words plain_words(const std::vector<int64_t>& values) {
  Words words;
  for (const int64_t value : values) words.push_back({value});
  return words;
}

/// A divisor, with the multiplier and the shift that let a kernel divide by it without a division.
Words divisor_words(int64_t divisor, int bits) {
  if (divisor == 0) return plain_words({0, 0, 0});
  const int64_t shift = ceil_log2(divisor);
  const __uint128_t excess = (__uint128_t{1} << shift) - divisor;
  return plain_words({divisor, static_cast<int64_t>((excess << bits) / divisor + 1), shift});
}

void add_axes(const GpuStage& stage, std::string_view kind, const std::vector<Axis>& axes, Fields& fields) {
  int64_t points = 1;
  for (const Axis& axis : axes) points *= stage.steps_along(axis);
  fields.push_back({fmt::format("{} points", kind), {{points}}});
  for (const Axis& axis : axes) {
    fields.push_back({"axis: steps as a divisor, strides",
                      concat(divisor_words(stage.steps_along(axis), stage.needs_wide_indices() ? 64 : 32),
                             plain_words(axis.stride_bytes))});
  }
}

Words limit_words(const GpuStage& stage, bool is_last) {
  const auto extent = [&](const Axis& axis) { return is_last ? stage.last_extent(axis) : axis.extent; };
  const Axis& cut = stage.kept[std::max<int64_t>(stage.cut_axis, 0)];
  return plain_words(
      {extent(stage.vector_axis()), ceil_div(extent(cut), &cut == &stage.vector_axis() ? stage.lanes : 1)});
}

class JobWriter {
 public:
  JobWriter(const Program& program, Job& job) : program_(program), job_(job) {}

  void write() {
    lay_out_workspace();
    for (Job::Part& part : job_.parts) {
      if (part.kernel.is_tiled()) {
        add_tiled(part);
      } else if (part.kernel.is_one_launch()) {
        add_held(part);
      } else {
        for (int64_t i = 0; i < std::ssize(part.kernel.stages); ++i) add_streaming(part, i);
      }
      for (const GpuStage& stage : part.kernel.stages)
        part.addresses = concat(part.addresses, addresses(part.kernel, stage));
      std::ranges::for_each(part.launches, check_limits);
      // A sort launches one kernel several times in a row.
      for (size_t i = 1; i < part.launches.size(); ++i) {
        const Launch& before = part.launches[i - 1];
        Launch& launch = part.launches[i];
        launch.entry = before.entry + (launch.function == before.function && launch.stage == before.stage ? 0 : 1);
      }
    }
  }

 private:
  /// The workspace key of a step's partial states or spilled tiles. It is negative, so it differs from any buffer's.
  static int64_t own_key(int64_t step) { return -1 - step; }

  /// A step is a streaming stage, or a kernel that is one launch.
  void lay_out_workspace() {
    Lifetimes lifetimes;
    int64_t step = 0;
    for (const Job::Part& part : job_.parts) {
      const GpuKernel& kernel = part.kernel;
      const int64_t spilled_bytes = kernel.residency == Residency::Spilled ? kernel.blocks * kernel.tile_bytes : 0;
      for (size_t i = 0; i < kernel.stages.size(); ++i) {
        for (const Operand& operand : kernel.stages[i].operands) {
          if (!is_temporary(operand)) continue;
          const Spec& spec = program_.buffers[operand.buffer].spec;
          lifetimes.note(operand.buffer, checked_mul(spec.size(), bytes_of(spec.dtype)), step);
        }
        lifetimes.note(own_key(step), spilled_bytes + kernel.schedules[i].partial_bytes, step);
        const std::shared_ptr<const Stage>& stage = kernel.stages[i].stage;
        if (!stage->outputs.checks.empty() || stage->is<ScatterStage>()) job_.checked.push_back(stage);
        if (!kernel.is_one_launch() || i + 1 == kernel.stages.size()) ++step;
      }
    }
    workspace_ = lifetimes.packed(kAllocationAlignment);
    failure_bytes_ = ceil_align(kFailureBytes * std::ssize(job_.checked), kAllocationAlignment);
    job_.workspace_bytes = failure_bytes_ + workspace_.bytes;
  }

  bool is_temporary(const Operand& operand) const {
    return operand.has_buffer() && !operand.is_local &&
           program_.buffers[operand.buffer].kind == Buffer::Kind::Temporary;
  }

  Word in_workspace(int64_t key, int64_t offset = 0) const {
    return {failure_bytes_ + workspace_.offsets.at(key) + offset, Word::Plus::Workspace};
  }

  Words addresses(const GpuKernel& kernel, const GpuStage& stage) const {
    Words words;
    for (const Operand& operand : stage.operands) {
      if (is_temporary(operand)) {
        words.push_back(in_workspace(operand.buffer, operand.offset_bytes));
      } else if (operand.is_local) {
        words.push_back({kernel.is_tiled() ? kernel.local_offsets.at(operand.buffer) + operand.offset_bytes : 0});
      } else {
        words.push_back(
            {operand.offset_bytes, operand.has_buffer() ? Word::Plus::Buffer : Word::Plus::Nothing, operand.buffer});
      }
    }
    return words;
  }

  Fields arguments(const GpuKernel& kernel, int64_t index) const {
    const GpuStage& stage = kernel.stages[index];
    const GpuSchedule& schedule = kernel.schedules[index];
    Fields fields = {{"addresses", addresses(kernel, stage)},
                     {"lane strides", plain_words(stage.vector_axis().stride_bytes)}};
    add_axes(stage, "kept", stage.kept, fields);
    add_axes(stage, "reduced", stage.reduced, fields);
    fields.push_back({"group steps, groups", plain_words({schedule.group_steps, schedule.groups})});
    const auto checked = std::ranges::find(job_.checked, stage.stage);
    fields.push_back(
        {"partials, failures",
         {schedule.partial_bytes > 0 ? in_workspace(own_key(step_)) : Word(),
          checked != job_.checked.end() ? Word{kFailureBytes * (checked - job_.checked.begin()), Word::Plus::Workspace}
                                        : Word()}});
    fields.push_back({"limits", limit_words(stage, false)});
    Words scalars;
    for (const int64_t scalar : scalars_taken(*stage.stage)) scalars.push_back({0, Word::Plus::Scalar, scalar});
    fields.push_back({"scalars", concat(scalars, Words(1))});
    return fields;
  }

  void add_streaming(Job::Part& part, int64_t index) {
    const GpuSchedule& schedule = part.kernel.schedules[index];
    const Stage& stage = *part.kernel.stages[index].stage;
    const auto add = [&](const char* function) {
      part.launches.push_back(
          {function, index, {schedule.blocks, kGpuThreads, schedule.scratch_bytes}, arguments(part.kernel, index)});
    };
    if (!schedule.passes.empty()) {
      add_passes(part, index);
    } else if (part.kernel.stages[index].is_crosswise()) {
      add("map_crosswise");
    } else if (schedule.is_chained) {
      add("scan_chained");
      part.launches.back().cleared_offset = in_workspace(own_key(step_)).value;
      part.launches.back().cleared_bytes = schedule.partial_bytes;
    } else if (schedule.is_group()) {
      add(stage.has_folds() ? "fold_groups" : "total_groups");
      part.launches.push_back({stage.has_folds() ? "merge_groups" : "carry_through_groups",
                               index,
                               {schedule.merge_blocks, kGpuThreads, schedule.merge_scratch_bytes},
                               arguments(part.kernel, index)});
      if (stage.has_scan()) add("scan_groups");
    } else if (part.kernel.stages[index].has_results) {
      add(base_template(stage));
    }
    ++step_;
  }

  void add_passes(Job::Part& part, int64_t index) const {
    const GpuStage& stage = part.kernel.stages[index];
    for (const auto& [function, blocks, shared_bytes, details] : part.kernel.schedules[index].passes) {
      Fields fields = arguments(part.kernel, index);
      add_axes(stage, "slot", stage.slots, fields);
      Words& words = fields.emplace_back(Launch::Field{"details", {}}).words;
      for (const auto& [value, is_address] : details)
        words.push_back(is_address ? in_workspace(own_key(step_), value) : Word{value});
      part.launches.push_back({function, index, {blocks, kGpuThreads, shared_bytes}, std::move(fields)});
    }
  }

  void add_held(Job::Part& part) {
    const GpuKernel& kernel = part.kernel;
    const GpuSchedule& shared = kernel.schedules[0];
    Launch launch{"rows", 0, {kernel.blocks, shared.block_threads, kernel.scratch_bytes, shared.cluster}};
    for (int64_t i = 0; i < std::ssize(kernel.stages); ++i) launch.fields = concat(launch.fields, arguments(kernel, i));
    part.launches.push_back(std::move(launch));
    ++step_;
  }

  void add_tiled(Job::Part& part) {
    const GpuKernel& kernel = part.kernel;
    const Word local =
        kernel.residency == Residency::Spilled ? in_workspace(own_key(step_)) : Word{kernel.scratch_bytes};
    Launch launch{"tiles", 0, {kernel.blocks, kGpuThreads, kernel.shared_bytes()}};
    launch.fields.push_back({"tiles, their memory, their size", {{kernel.tile_count}, local, {kernel.tile_bytes}}});
    for (int64_t i = 0; i < std::ssize(kernel.stages); ++i) {
      launch.fields = concat(launch.fields, arguments(kernel, i));
      add_axes(kernel.stages[i], "tile", kernel.stages[i].tiles, launch.fields);
      launch.fields.push_back({"limits in the last tile", limit_words(kernel.stages[i], true)});
    }
    part.launches.push_back(std::move(launch));
    ++step_;
  }

  static void check_limits(const Launch& launch) {
    if (launch.size.blocks > kMaxBlocks)
      fail<ValueError>("a kernel needs {} blocks, and CUDA launches at most {}", launch.size.blocks, kMaxBlocks);
    if (const int64_t bytes = 8 * launch.word_count(); bytes > kMaxParameterBytes) {
      fail<ValueError>("a kernel has so many operands and axes that they take {} bytes, and CUDA passes at most {}",
                       bytes, kMaxParameterBytes);
    }
  }

  const Program& program_;
  Job& job_;
  Packing workspace_;
  int64_t failure_bytes_ = 0;
  int64_t step_ = 0;
};

}  // namespace

int64_t Launch::word_count() const {
  int64_t count = 0;
  for (const Field& field : fields) count += std::ssize(field.words);
  return count;
}

const char* base_template(const Stage& stage) {
  return stage.visit([](const MapStage&) { return "map"; }, [](const FoldStage&) { return "fold"; },
                     [](const ScanStage&) { return "scan"; }, [](const CustomStage&) { return "custom"; },
                     [](const OneOf<ScatterStage, WindowStage, SortStage> auto&) -> const char* {
                       throw InternalError("CUDA has no single template for a scatter, a window or a sort");
                     });
}

Job::Job(const Program& program, const FormulaOfProgram& formula, const Platform& platform,
         std::optional<int64_t> block_length, Advisor& advisor) {
  for (const Kernel& kernel : program.kernels)
    parts.push_back({plan_gpu_kernel(program, kernel, platform, block_length, advisor)});
  if (parts.size() == 1 && !block_length)
    parts[0].kernel = with_plain_form_first(std::move(parts[0].kernel), program, formula, platform);
  JobWriter(program, *this).write();
}

}  // namespace tilefold::cuda
