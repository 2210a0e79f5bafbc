#include "backend/cuda/plan/kept_rows.h"

#include <algorithm>
#include <set>

#include "scalar/builder.h"
#include "shape/canonical.h"
#include "shape/memory.h"

namespace tilefold {
namespace {

/// The operands that read exactly the same elements as `row`, including `row` itself.
std::vector<Operand*> readers_of(const Stage& first, const Operand& row, std::vector<Stage>& stages) {
  std::vector<Operand*> readers;
  for (Stage& stage : stages) {
    if (stage.shape != first.shape || stage.tile_axes != first.tile_axes) continue;
    for (Operand& operand : stage.operands) {
      if (operand.buffer == row.buffer && operand.offset_bytes == row.offset_bytes &&
          operand.stride_bytes == row.stride_bytes)
        readers.push_back(&operand);
    }
  }
  return readers;
}

/// Whether the operand is in global memory, differs from tile to tile, and is read at every element.
bool is_a_row(const Stage& stage, int64_t index) {
  const Operand& operand = stage.operands[index];
  const auto moves = [&](int64_t axis) { return operand.stride_bytes[axis] != 0; };
  return !operand.is_index() && !operand.is_local && std::ranges::all_of(stage.tile_axes, moves) &&
         (!stage.has_folds() || stage.elements.loads(index));
}

/// A map that copies `row` to a local buffer. Its second operand is the copy, which the readers then use as their own.
Stage copying_stage(const Stage& reader, const Operand& row, int64_t buffer) {
  Stage stage{.name = "keep", .shape = reader.shape, .operands = {row}, .tile_axes = reader.tile_axes};
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    if (row.stride_bytes[axis] == 0) stage.shape[axis] = 1;
  }
  Dims strides = dense_in_order(row.dtype, stage.shape, memory_order(stage.shape, {&row.stride_bytes, 1})).stride_bytes;
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    if (row.stride_bytes[axis] == 0) strides[axis] = 0;
  }
  stage.operands.push_back({buffer, row.dtype, false, 0, strides, true, true});
  stage.outputs = {.sources = {{Source::Kind::Operand, 0}},
                   .body = build_function({&row.dtype, 1}, std::identity()),
                   .stores = {{1, 0}}};
  return stage;
}

}  // namespace

KeptRows without_kept_rows(const Program& program, const Kernel& kernel) {
  KeptRows rows{kernel, {}};
  for (const auto& stage : kernel.stages) {
    for (const Operand& operand : stage->operands) {
      if (operand.is_local)
        rows.local_bytes[operand.buffer] = program.buffers[operand.buffer].spec.size() * bytes_of(operand.dtype);
    }
  }
  return rows;
}

KeptRows with_kept_rows(const Program& program, const Kernel& kernel) {
  KeptRows rows = without_kept_rows(program, kernel);
  std::vector<Stage> stages;
  std::set<int64_t> written;
  for (const auto& stage : kernel.stages) {
    for (const Operand& operand : stages.emplace_back(*stage).operands) {
      if (operand.is_output) written.insert(operand.buffer);
    }
  }
  rows.kernel.stages.clear();
  for (Stage& first : stages) {
    for (int64_t i = 0; i < std::ssize(first.operands); ++i) {
      if (!is_a_row(first, i) || written.contains(first.operands[i].buffer)) continue;
      const std::vector<Operand*> readers = readers_of(first, first.operands[i], stages);
      if (readers.size() < 2) continue;
      const int64_t buffer = std::ssize(program.buffers) + std::ssize(rows.kernel.stages);
      const auto& copy = rows.kernel.stages.emplace_back(
          std::make_shared<const Stage>(copying_stage(first, first.operands[i], buffer)));
      rows.local_bytes[buffer] = copy->bytes_of_operand(1);
      for (Operand* reader : readers) (*reader = copy->operands[1]).is_output = false;
    }
  }
  for (Stage& stage : stages) rows.kernel.stages.push_back(std::make_shared<const Stage>(std::move(stage)));
  return rows;
}

}  // namespace tilefold
