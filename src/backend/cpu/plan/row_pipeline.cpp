#include "backend/cpu/plan/row_pipeline.h"

#include <algorithm>
#include <set>

#include "backend/plan/lifetimes.h"
#include "scalar/builder.h"

namespace tilefold::cpu {
namespace {

/// Each row takes a call of compiled code, which a shorter one does not pay for.
constexpr int64_t kMinRowBytes = 4096;
/// An intermediate under this many times a core's cache stays in the last cache anyway.
constexpr int64_t kMinTableRatio = 16;
/// The rows that are kept may take this many times a core's cache.
constexpr int64_t kMaxKeptRatio = 2;
/// Each core begins by computing all the rows that it keeps, so a table must have many more.
constexpr int64_t kMinRowsPerKeptRow = 8;
constexpr int64_t kMaxPipelinedKernels = 24;

/// The row that an operand touches at the stage's first row, if it touches one row at a time, and each in turn.
std::optional<int64_t> first_row_of(const Stage& stage, const Operand& operand, std::optional<int64_t> row_axis,
                                    int64_t row_bytes) {
  int64_t lowest = operand.offset_bytes % row_bytes;
  int64_t highest = lowest;
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    const int64_t stride = operand.stride_bytes[axis];
    if (axis == row_axis && stride != row_bytes) return std::nullopt;
    if (axis != row_axis) (stride < 0 ? lowest : highest) += stride * (stage.shape[axis] - 1);
  }
  return lowest >= 0 && highest < row_bytes ? std::optional(operand.offset_bytes / row_bytes) : std::nullopt;
}

/// The part of a map that makes one of its stores. Opposite edges of an array share a stage, but not a row.
std::shared_ptr<const Stage> part_for(const Stage& whole, const Store& store) {
  const Sweep& sweep = whole.outputs;
  const Function body = sweep.body.with_results({store.value});
  Stage part = whole;
  part.operands.clear();
  part.outputs = {};
  Builder builder;
  Values arguments;
  for (size_t i = 0; i < sweep.sources.size(); ++i) {
    const auto reads = [&](const Instruction& x) { return x.op == Op::Param && x.immediate == i; };
    const bool is_read = std::ranges::any_of(body.instructions, reads);
    arguments.push_back(is_read ? builder.param(body.params[i]) : builder.constant({body.params[i], 0}));
    if (!is_read) continue;
    Source& source = part.outputs.sources.emplace_back(sweep.sources[i]);
    if (source.kind == Source::Kind::Operand)
      part.operands.push_back(whole.operands[std::exchange(source.index, std::ssize(part.operands))]);
  }
  part.outputs.body = builder.finish(builder.call(body, arguments));
  part.outputs.stores = {{std::ssize(part.operands), 0}};
  part.operands.push_back(whole.operands[store.operand]);
  return std::make_shared<const Stage>(std::move(part));
}

bool is_plain_map(const Stage& stage) {
  return stage.is_map() && !stage.is_empty() && stage.outputs.checks.empty() && !stage.outputs.outline;
}

/// Takes one kernel after another, and says after each whether those so far make a pipeline.
class PipelineFinder {
 public:
  PipelineFinder(const Program& program, const Lifetimes& lives, int64_t first_kernel, const Platform& platform)
      : program_(program), lives_(lives), platform_(platform), pipeline_{first_kernel, 0, {}} {}

  /// False if no pipeline can have this kernel.
  bool add(const Kernel& kernel) {
    ++pipeline_.kernel_count;
    return std::ranges::all_of(kernel.stages, [&](const auto& stage) {
      return is_plain_map(*stage) && std::ranges::all_of(stage->outputs.stores, [&](const Store& store) {
               return add_writer(part_for(*stage, store));
             });
    });
  }

  std::optional<RowPipeline> pipeline() {
    const int64_t bytes = count_kept_rows() ? pipeline_.kept_bytes() : 0;
    return bytes > 0 && bytes <= kMaxKeptRatio * platform_.local_bytes ? std::optional(pipeline_) : std::nullopt;
  }

 private:
  /// The rows of a table that row 0 of the results needs, apart from any that a boundary does.
  struct Reach {
    int64_t lowest = 0;
    int64_t highest = 0;
  };

  bool add_writer(const std::shared_ptr<const Stage>& stage) {
    const Operand& store = stage->operands.back();
    const Spec& spec = program_.buffers[store.buffer].spec;
    RowPipeline::Table& table = pipeline_.tables[store.buffer];
    for (int64_t axis = 0; axis < spec.rank(); ++axis) {
      if (spec.shape[axis] == 1 || spec.stride_bytes[axis] <= table.row_bytes) continue;
      table.row_bytes = spec.stride_bytes[axis];
      table.row_count = spec.shape[axis];
    }
    if (table.row_bytes < kMinRowBytes) return false;

    RowPipeline::Writer writer{stage, std::nullopt};
    for (int64_t axis = 0; axis < stage->shape.size(); ++axis) {
      if (stage->shape[axis] == 1 || store.stride_bytes[axis] != table.row_bytes) continue;
      writer.row_axis = axis;
      writer.row_count = stage->shape[axis];
    }
    for (const Operand& operand : stage->operands) {
      const auto written = pipeline_.tables.find(operand.buffer);
      writer.operand_rows.emplace_back();
      if (written == pipeline_.tables.end()) continue;
      const auto row = first_row_of(*stage, operand, writer.row_axis, written->second.row_bytes);
      if (!row || operand.is_address) return false;
      writer.operand_rows.back() = row;
      if (operand.is_output) writer.first_row = *row;
    }
    table.writers.push_back(std::move(writer));
    std::erase(order_, store.buffer);
    order_.insert(order_.begin(), store.buffer);
    return true;
  }

  bool is_used_outside(int64_t buffer) const {
    const auto [bytes, first, last] = lives_.by_buffer().at(buffer);
    return program_.buffers[buffer].kind != Buffer::Kind::Temporary || first < pipeline_.first_kernel ||
           last >= pipeline_.first_kernel + pipeline_.kernel_count;
  }

  /// From the results backwards. A core keeps all the rows that one row of the results depends on, so that none is
  /// computed twice however the steps ask for them.
  bool count_kept_rows() {
    std::map<int64_t, Reach> reaches;
    for (const int64_t buffer : order_) {
      RowPipeline::Table& table = pipeline_.tables.at(buffer);
      const bool is_read = reaches.contains(buffer);
      const Reach own = reaches[buffer];
      if (is_read) {
        table.kept_rows = std::max(own.highest - own.lowest + 2, rows_in_use(buffer));
        if (is_used_outside(buffer) || table.row_count < kMinRowsPerKeptRow * table.kept_rows * platform_.cores ||
            table.row_count * table.row_bytes < kMinTableRatio * platform_.local_bytes)
          return false;
      }
      for (const RowPipeline::Writer& writer : table.writers) extend_reaches(writer, own, reaches);
    }
    return true;
  }

  /// A bound on the rows that are needed at one time. Of each table that reads them, one writer may be under way.
  int64_t rows_in_use(int64_t buffer) const {
    int64_t total = 0;
    for (const auto& entry : pipeline_.tables) {
      size_t most = 0;
      for (const RowPipeline::Writer& writer : entry.second.writers) {
        std::set<RowPipeline::Writer::FirstRow> rows;
        for (size_t i = 0; i < writer.operand_rows.size(); ++i) {
          if (writer.stage->operands[i].buffer == buffer) rows.insert(writer.operand_rows[i]);
        }
        most = std::max(most, rows.size());
      }
      total += static_cast<int64_t>(most);
    }
    return total;
  }

  void extend_reaches(const RowPipeline::Writer& writer, Reach own, std::map<int64_t, Reach>& reaches) const {
    for (size_t i = 0; i < writer.operand_rows.size(); ++i) {
      const Operand& operand = writer.stage->operands[i];
      const RowPipeline::Writer::FirstRow& row = writer.operand_rows[i];
      if (!row || operand.is_output) continue;
      // A periodic boundary reads from the other end, which is as near as the next row.
      const int64_t rows = pipeline_.tables.at(operand.buffer).row_count;
      const int64_t shift = ((*row - writer.first_row) % rows + rows + rows / 2) % rows - rows / 2;
      const Reach needed{own.lowest + shift, own.highest + shift};
      Reach& reach = reaches.try_emplace(operand.buffer, needed).first->second;
      reach = {std::min(reach.lowest, needed.lowest), std::max(reach.highest, needed.highest)};
    }
  }

  const Program& program_;
  const Lifetimes& lives_;
  const Platform& platform_;
  RowPipeline pipeline_;
  std::vector<int64_t> order_;  ///< The buffers that are written, from the last to the first.
};

}  // namespace

int64_t RowPipeline::kept_bytes() const {
  int64_t bytes = 0;
  for (const auto& entry : tables) bytes += entry.second.kept_rows * entry.second.row_bytes;
  return bytes;
}

std::vector<RowPipeline> find_pipelines(const Program& program, const Platform& platform) {
  const auto is_large = [&](const Buffer& buffer) {
    return buffer.kind == Buffer::Kind::Temporary && !buffer.is_local &&
           buffer.spec.size() >= kMinTableRatio * platform.local_bytes / bytes_of(buffer.spec.dtype);
  };
  if (std::ranges::none_of(program.buffers, is_large)) return {};
  const int64_t count = std::ssize(program.kernels);
  Lifetimes lives;
  for (int64_t i = 0; i < count; ++i) {
    for (const auto& stage : program.kernels[i].stages) {
      for (const Operand& operand : stage->operands) lives.note(operand.buffer, 0, i);
    }
  }
  std::vector<RowPipeline> pipelines;
  for (int64_t first = 0; first < count;) {
    PipelineFinder finder(program, lives, first, platform);
    std::optional<RowPipeline> longest;
    for (int64_t i = first; i < std::min(first + kMaxPipelinedKernels, count) && finder.add(program.kernels[i]); ++i) {
      if (auto found = i > first ? finder.pipeline() : std::nullopt) longest = std::move(found);
    }
    first += longest ? longest->kernel_count : 1;
    if (longest) pipelines.push_back(std::move(*longest));
  }
  return pipelines;
}

}  // namespace tilefold::cpu
