#include "backend/cuda/job.h"

#include <algorithm>

#include "backend/cuda/codegen/stage_source.h"
#include "backend/plan/lifetimes.h"
#include "backend/source/source_text.h"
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
Words divisor_words(const Size& size, int bits) {
  if (!size.is_known()) {
    return {{size},
            {Size(0, fmt::format("gpu::magic_of({}, {})", size.text(), bits))},
            {Size(0, fmt::format("gpu::shift_of({})", size.text()))}};
  }
  const int64_t divisor = size.hint();
  if (divisor == 0) return plain_words({0, 0, 0});
  const int64_t shift = ceil_log2(divisor);
  const __uint128_t excess = (__uint128_t{1} << shift) - divisor;
  return plain_words({divisor, static_cast<int64_t>((excess << bits) / divisor + 1), shift});
}

Words stride_words(const GpuStage& stage, const Axis& axis) {
  Words words;
  for (int64_t i = 0; i < std::ssize(axis.stride_bytes); ++i) words.push_back({Size(stage.stride_of(axis, i))});
  return words;
}

Words limit_words(const GpuStage& stage, bool is_last) {
  const auto extent = [&](const Axis& axis) { return is_last ? stage.last_extent(axis) : Size(stage.extent_of(axis)); };
  const Axis& cut = stage.kept[std::max<int64_t>(stage.cut_axis, 0)];
  return {{extent(stage.vector_axis())}, {divided_up(extent(cut), &cut == &stage.vector_axis() ? stage.lanes : 1)}};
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
      number_entries(part.launches);
    }
  }

 private:
  /// The workspace key of a step's partial states or spilled tiles. It is negative, so it differs from any buffer's.
  static int64_t own_key(int64_t step) { return -1 - step; }

  /// Gives a formula a name, so that the emitted launcher computes it once.
  Size named(std::string_view stem, const Size& size) {
    if (size.is_known() || is_plain_identifier(size.text())) return size;
    auto& definitions = job_.definitions;
    auto same = std::ranges::find(definitions, size.text(), [](const auto& entry) { return entry.second.text(); });
    if (same == definitions.end())
      same = definitions.emplace(same, fmt::format("{}{}", stem, definitions.size()), size);
    return {size.hint(), same->first};
  }

  Size rows_of(const GpuStage& stage) { return named("points", points_of(stage, stage.kept)); }
  Size length_of(const GpuStage& stage) { return named("points", points_of(stage, stage.reduced)); }

  Size groups_of(const GpuStage& stage, const GpuSchedule& schedule) {
    const bool is_cut = schedule.is_group() || stage.is_crosswise() || stage.stage->is<ScatterStage>();
    if (!is_cut || !stage.has_open_length()) return schedule.groups;
    return named("groups", at_least_one(divided_up(length_of(stage), schedule.group_length())));
  }

  Size partial_bytes_of(const GpuStage& stage, const GpuSchedule& schedule) {
    if (schedule.record_bytes == 0) return 0;
    return rows_of(stage) * groups_of(stage, schedule) * schedule.record_bytes + schedule.counter_bytes();
  }

  /// A step is a streaming stage, or a kernel that is one launch. Buffers of open sizes come last, and share no memory.
  void lay_out_workspace() {
    Lifetimes lifetimes;
    std::map<int64_t, Size> open_bytes;
    int64_t step = 0;
    const auto note = [&](int64_t key, const Size& bytes) {
      bytes.is_known() ? lifetimes.note(key, bytes.hint(), step) : void(open_bytes.emplace(key, bytes));
    };
    for (const Job::Part& part : job_.parts) {
      const GpuKernel& kernel = part.kernel;
      const int64_t spilled_bytes = kernel.residency == Residency::Spilled ? kernel.blocks * kernel.tile_bytes : 0;
      for (size_t i = 0; i < kernel.stages.size(); ++i) {
        for (const Operand& operand : kernel.stages[i].operands) {
          if (!is_temporary(operand)) continue;
          const Buffer& buffer = program_.buffers[operand.buffer];
          note(operand.buffer, Size(buffer.extents().product() * bytes_of(buffer.spec.dtype)));
        }
        note(own_key(step), partial_bytes_of(kernel.stages[i], kernel.schedules[i]) + spilled_bytes);
        const std::shared_ptr<const Stage>& stage = kernel.stages[i].stage;
        if (!stage->outputs.checks.empty() || stage->is<ScatterStage>()) job_.checked.push_back(stage);
        if (!kernel.is_one_launch() || i + 1 == kernel.stages.size()) ++step;
      }
    }
    const Packing packing = lifetimes.packed(kAllocationAlignment);
    const int64_t failure_bytes = ceil_align(kFailureBytes * std::ssize(job_.checked), kAllocationAlignment);
    for (const auto& [key, offset] : packing.offsets) offsets_[key] = failure_bytes + offset;
    Size end = failure_bytes + packing.bytes;
    for (const auto& [key, bytes] : open_bytes)
      end = (offsets_[key] = named("offset", divided_up(end, kAllocationAlignment) * kAllocationAlignment)) + bytes;
    job_.workspace_bytes = end;
  }

  bool is_temporary(const Operand& operand) const {
    return operand.has_buffer() && !operand.is_local &&
           program_.buffers[operand.buffer].kind == Buffer::Kind::Temporary;
  }

  Word in_workspace(int64_t key, const Size& offset = 0) const {
    return {offsets_.at(key) + offset, Word::Plus::Workspace};
  }

  void add_axes(const GpuStage& stage, std::string_view kind, const std::vector<Axis>& axes, Fields& fields) {
    fields.push_back({fmt::format("{} points", kind), {{named("points", points_of(stage, axes))}}});
    for (const Axis& axis : axes) {
      const Size steps = named("points", steps_along(stage, axis));
      fields.push_back({"axis: steps as a divisor, strides",
                        concat(divisor_words(steps, stage.needs_wide_indices() ? 64 : 32), stride_words(stage, axis))});
    }
  }

  Words addresses(const GpuKernel& kernel, const GpuStage& stage) const {
    Words words;
    for (const Operand& operand : stage.operands) {
      if (is_temporary(operand)) {
        words.push_back(in_workspace(operand.buffer, Size(operand.offset())));
      } else if (operand.is_local) {
        words.push_back({kernel.is_tiled() ? kernel.local_offsets.at(operand.buffer) + operand.offset_bytes : 0});
      } else {
        words.push_back(
            {Size(operand.offset()), operand.has_buffer() ? Word::Plus::Buffer : Word::Plus::Nothing, operand.buffer});
      }
    }
    return words;
  }

  Fields arguments(const GpuKernel& kernel, int64_t index) {
    const GpuStage& stage = kernel.stages[index];
    const GpuSchedule& schedule = kernel.schedules[index];
    Fields fields = {{"addresses", addresses(kernel, stage)},
                     {"lane strides", stride_words(stage, stage.vector_axis())}};
    add_axes(stage, "kept", stage.kept, fields);
    add_axes(stage, "reduced", stage.reduced, fields);
    fields.push_back({"group steps, groups", {{schedule.group_steps}, {groups_of(stage, schedule)}}});
    const auto checked = std::ranges::find(job_.checked, stage.stage);
    fields.push_back(
        {"partials, failures",
         {schedule.record_bytes > 0 ? in_workspace(own_key(step_)) : Word(),
          checked != job_.checked.end() ? Word{kFailureBytes * (checked - job_.checked.begin()), Word::Plus::Workspace}
                                        : Word()}});
    fields.push_back({"limits", limit_words(stage, false)});
    Words scalars;
    for (const int64_t scalar : scalars_taken(*stage.stage)) scalars.push_back({0, Word::Plus::Scalar, scalar});
    fields.push_back({"scalars", concat(scalars, Words(1))});
    return fields;
  }

  /// The blocks for all the stage's rows. Only a fold has work to do on rows without elements.
  Size blocks_for(const GpuStage& stage, int64_t rows_per_block) {
    const Size blocks = divided_up(rows_of(stage), rows_per_block);
    return stage.stage->has_folds() ? blocks : blocks * at_most_one(length_of(stage));
  }

  void add_streaming(Job::Part& part, int64_t index) {
    const GpuSchedule& schedule = part.kernel.schedules[index];
    const GpuStage& stage = part.kernel.stages[index];
    const auto add = [&](const char* function, const Size& blocks) {
      part.launches.push_back({function, index, blocks, schedule.scratch_bytes, arguments(part.kernel, index)});
    };
    const auto clear_before = [&](Launch& launch) {
      launch.cleared_offset = in_workspace(own_key(step_)).value;
      launch.cleared_bytes = partial_bytes_of(stage, schedule);
    };
    const bool is_plain_map = stage.stage->is_map() && !stage.is_crosswise();
    const Size blocks = blocks_for(stage, is_plain_map ? kGpuThreads * schedule.steps : kGpuThreads / schedule.team);
    if (!schedule.passes.empty()) {
      add_passes(part, index);
      if (schedule.is_selection) clear_before(part.launches[part.launches.size() - schedule.passes.size()]);
    } else if (stage.is_crosswise()) {
      add("map_crosswise", blocks * groups_of(stage, schedule));
    } else if (schedule.is_chained) {
      add("scan_chained", blocks * groups_of(stage, schedule));
      clear_before(part.launches.back());
    } else if (schedule.is_group()) {
      add_groups(part, index, blocks);
    } else if (stage.has_results) {
      add(base_template(*stage.stage), blocks);
    }
    ++step_;
  }

  void add_groups(Job::Part& part, int64_t index, const Size& blocks) {
    const GpuSchedule& schedule = part.kernel.schedules[index];
    const GpuStage& stage = part.kernel.stages[index];
    const auto add = [&](const char* function, const Size& count, int64_t shared_bytes) {
      part.launches.push_back({function, index, count, shared_bytes, arguments(part.kernel, index)});
    };
    const Size groups = groups_of(stage, schedule);
    const Size mergers = blocks_for(stage, kGpuThreads / schedule.merge_team);
    if (stage.stage->has_scan()) {
      add("total_groups", blocks * groups, schedule.scratch_bytes);
      add("carry_through_groups", mergers, schedule.merge_scratch_bytes);
      return add("scan_groups", blocks * groups, schedule.scratch_bytes);
    }
    // Rows of an open length may turn out to be one group each, and then need no merging.
    const Size is_split = groups.is_known() ? 1 : named("is_split", at_most_one(groups + -1));
    if (!groups.is_known()) add("fold", blocks * (is_split * -1 + 1), schedule.scratch_bytes);
    add("fold_groups", blocks * groups * is_split, schedule.scratch_bytes);
    add("merge_groups", mergers * is_split, schedule.merge_scratch_bytes);
  }

  void add_passes(Job::Part& part, int64_t index) {
    const GpuStage& stage = part.kernel.stages[index];
    const GpuSchedule& schedule = part.kernel.schedules[index];
    for (const GpuSchedule::Pass& pass : schedule.passes) {
      Fields fields = arguments(part.kernel, index);
      add_axes(stage, "slot", stage.slots, fields);
      Words& words = fields.emplace_back(Launch::Field{"details", {}}).words;
      for (const auto& [value, is_address] : pass.details)
        words.push_back(is_address ? in_workspace(own_key(step_), rows_of(stage) * value) : Word{value});
      const Size items = rows_of(stage) * pass.items_per_row * (pass.is_per_group ? groups_of(stage, schedule) : 1);
      part.launches.push_back(
          {pass.function, index, divided_up(items, pass.items_per_block), pass.shared_bytes, std::move(fields)});
    }
  }

  void add_held(Job::Part& part) {
    const GpuKernel& kernel = part.kernel;
    const GpuSchedule& shared = kernel.schedules[0];
    Launch launch{.function = "rows",
                  .blocks = divided_up(rows_of(kernel.stages[0]), shared.block_threads / shared.team) * shared.cluster,
                  .shared_bytes = kernel.scratch_bytes,
                  .threads = shared.block_threads,
                  .cluster = shared.cluster};
    for (int64_t i = 0; i < std::ssize(kernel.stages); ++i) launch.fields = concat(launch.fields, arguments(kernel, i));
    part.launches.push_back(std::move(launch));
    ++step_;
  }

  void add_tiled(Job::Part& part) {
    const GpuKernel& kernel = part.kernel;
    const Word local =
        kernel.residency == Residency::Spilled ? in_workspace(own_key(step_)) : Word{kernel.scratch_bytes};
    Launch launch{"tiles", 0, kernel.blocks, kernel.shared_bytes()};
    launch.fields.push_back({"tiles, their memory, their size", {{kernel.tile_count}, local, {kernel.tile_bytes}}});
    for (int64_t i = 0; i < std::ssize(kernel.stages); ++i) {
      launch.fields = concat(launch.fields, arguments(kernel, i));
      add_axes(kernel.stages[i], "tile", kernel.stages[i].tiles, launch.fields);
      launch.fields.push_back({"limits in the last tile", limit_words(kernel.stages[i], true)});
    }
    part.launches.push_back(std::move(launch));
    ++step_;
  }

  /// A sort launches one kernel several times.
  static void number_entries(std::vector<Launch>& launches) {
    std::map<std::pair<std::string, int64_t>, int64_t> entries;
    for (Launch& launch : launches)
      launch.entry = entries.try_emplace({launch.function, launch.stage}, entries.size()).first->second;
  }

  static void check_limits(const Launch& launch) {
    if (launch.blocks.hint() > kMaxBlocks)
      fail<ValueError>("a kernel needs {} blocks, and CUDA launches at most {}", launch.blocks.hint(), kMaxBlocks);
    if (const int64_t bytes = 8 * launch.word_count(); bytes > kMaxParameterBytes) {
      fail<ValueError>("a kernel has so many operands and axes that they take {} bytes, and CUDA passes at most {}",
                       bytes, kMaxParameterBytes);
    }
  }

  const Program& program_;
  Job& job_;
  std::map<int64_t, Size> offsets_;  ///< In the workspace, by key.
  int64_t step_ = 0;
};

}  // namespace

int64_t Launch::word_count() const {
  int64_t count = 0;
  for (const Field& field : fields) count += std::ssize(field.words);
  return count;
}

Size steps_along(const GpuStage& stage, const Axis& axis) {
  Size extent(stage.extent_of(axis));
  if (extent.is_known()) return stage.steps_along(axis);
  if (&axis != &stage.vector_axis()) return extent;
  return stage.is_peeled() ? divided_up(extent + (stage.lanes - 1), stage.lanes) * at_most_one(extent)
                           : divided_up(extent, stage.lanes);
}

Size points_of(const GpuStage& stage, const std::vector<Axis>& axes) {
  Size points = 1;
  for (const Axis& axis : axes) points = points * steps_along(stage, axis);
  return points;
}

const char* base_template(const Stage& stage) {
  return stage.visit([](const MapStage&) { return "map"; }, [](const FoldStage&) { return "fold"; },
                     [](const ScanStage&) { return "scan"; }, [](const CustomStage&) { return "custom"; },
                     [](const OneOf<ScatterStage, WindowStage, SortStage> auto&) -> const char* {
                       throw InternalError("CUDA has no single template for a scatter, a window or a sort");
                     });
}

Job::Job(const Program& program, const FormulaOfProgram& formula, const Platform& platform,
         std::optional<int64_t> block_length, Advisor& advisor, bool is_unbounded) {
  for (const Kernel& kernel : program.kernels)
    parts.push_back({plan_gpu_kernel(program, kernel, platform, block_length, advisor, is_unbounded)});
  if (parts.size() == 1 && !block_length && !is_unbounded)
    parts[0].kernel = with_plain_form_first(std::move(parts[0].kernel), program, formula, platform);
  JobWriter(program, *this).write();
}

}  // namespace tilefold::cuda
