#include "backend/ascend/sim/cube.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/ascend/sim/elements.h"
#include "support/arithmetic.h"

namespace tilefold::ascend {
namespace {

using ascend_sim::CubeMemory;

constexpr int64_t kFractalRows = 16;
constexpr int64_t kFractalBytes = kFractalRows * kBlockBytes;
constexpr int64_t kSumBytes = sizeof(float);
/// The hardware keeps Mmads on one result in order by itself only if that has this many fractals.
constexpr int64_t kMinOrderedFractals = 10;

/// The offset of a matrix of `bytes`, which must all lie in the memory.
int64_t span_in(const LocalMemory& memory, const void* address, int64_t alignment, int64_t bytes,
                std::string_view call) {
  const int64_t offset = memory.offset_of(address, alignment, call);
  expect(bytes <= memory.room_at(offset), "{} runs {} bytes past the last tensor", call,
         bytes - memory.room_at(offset));
  return offset;
}

lanes::Lane item_at(Cells cells, int64_t bytes) {
  lanes::Lane item{0, *std::max_element(cells.poison, cells.poison + bytes)};
  std::memcpy(&item.bits, cells.bytes, bytes);
  return item;
}

void set_item(Cells cells, int64_t bytes, lanes::Lane item) {
  std::memcpy(cells.bytes, &item.bits, bytes);
  std::fill_n(cells.poison, bytes, item.poison);
}

/// Where an element of a result lies in L0C.
int64_t sum_offset(int64_t row, int64_t column, int64_t block_stride) {
  return ((column / kFractalRows * block_stride + row) * kFractalRows + column % kFractalRows) * kSumBytes;
}

}  // namespace

Cube::Cube(CoreId core, Pipes& pipes, GlobalMemory& global, CoreCounters& counters, const bool& keeps_infinities)
    : core_(core),
      pipes_(pipes),
      global_(global),
      counters_(counters),
      keeps_infinities_(keeps_infinities),
      memories_{LocalMemory("L1", 512 << 10, pipes), LocalMemory("L0A", 64 << 10, pipes),
                LocalMemory("L0B", 64 << 10, pipes),
                LocalMemory("L0C", (pipes.has_registers() ? 256 : 128) << 10, pipes)} {}

int64_t Cube::peak_bytes() const {
  int64_t bytes = 0;
  for (const LocalMemory& memory : memories_) bytes += memory.peak_bytes();
  return bytes;
}

uint8_t* Cube::place(CubeMemory memory, uint64_t offset, uint64_t bytes) {
  return at(memory).place(static_cast<int64_t>(offset), static_cast<int64_t>(bytes));
}

Cells Cube::burst(const uint8_t* begin, int64_t bytes, Tick tick) {
  ++counters_.bursts;
  (tick.pipe == Pipe::Mte2 ? counters_.bytes_read : counters_.bytes_written) += bytes;
  return global_.access({begin, begin + bytes, core_, tick, pipes_.known_to(tick.pipe)});
}

double Cube::limited(double value, DType dtype) const {
  if (keeps_infinities_ || std::isfinite(lanes::real_of(dtype, lanes::bits_of_real(dtype, value)))) return value;
  // The largest finite number comes just before infinity.
  const double largest = lanes::real_of(dtype, lanes::bits_of_real(dtype, HUGE_VAL) - 1);
  return std::isnan(value) ? 0 : std::copysign(largest, value);
}

void Cube::load_matrix(const ascend_sim::MatrixLoad& load) {
  if (load.count == 0 || load.rows == 0 || load.columns == 0) return;
  expect(load.count == 1, "the model copies one matrix to L1 at a time");
  expect_within("nValue", load.rows, 0, 16384);
  expect_within("dValue", load.columns, 0, load.is_transposed ? (1 << 21) - 1 : 65535);
  expect_within("srcDValue", load.pitch, 1, load.is_transposed ? (int64_t{1} << 40) - 1 : 65535);
  expect_within("dstNzC0Stride", load.block_stride, 1, 16384);
  expect_within("dstNzNStride", load.row_stride, 1, 16384);
  const int64_t item = load.item_bytes;
  const int64_t blocks = ceil_div(load.columns * item, kBlockBytes);
  const auto offset_of = [&](int64_t row, int64_t byte) {
    return (byte / kBlockBytes * load.block_stride + row * load.row_stride) * kBlockBytes + byte % kBlockBytes;
  };
  LocalMemory& l1 = at(CubeMemory::L1);
  const int64_t start =
      span_in(l1, load.local, kBlockBytes, offset_of(load.rows - 1, blocks * kBlockBytes - 1) + 1, "a copy to L1");
  const Tick tick = pipes_.issue(Pipe::Mte2);
  // A row's last block is filled up with zeros.
  for (int64_t row = 0; row < load.rows; ++row) {
    for (int64_t byte = 0; byte < blocks * kBlockBytes; byte += kBlockBytes) {
      const Cells block = l1.write(start + offset_of(row, byte), kBlockBytes, tick);
      std::fill_n(block.bytes, kBlockBytes, 0);
      std::fill_n(block.poison, kBlockBytes, Poison::None);
    }
  }
  const Cells near = l1.write(start, 0, tick);
  const auto [lines, length] =
      load.is_transposed ? std::pair(load.columns, load.rows) : std::pair(load.rows, load.columns);
  for (int64_t line = 0; line < lines; ++line) {
    const Cells far = burst(load.global + line * load.pitch * item, length * item, tick);
    for (int64_t i = 0; i < length; ++i)
      (near + (load.is_transposed ? offset_of(i, line * item) : offset_of(line, i * item)))
          .copy_from(far + i * item, item);
  }
  ++counters_.copies;
}

void Cube::load_fractals(const ascend_sim::FractalLoad& load) {
  expect_within("LoadData's mStep", load.rows, 0, 255);
  expect_within("LoadData's kStep", load.columns, 0, 255);
  if (load.rows == 0 || load.columns == 0) return;
  LocalMemory& l1 = at(CubeMemory::L1);
  LocalMemory& l0 = at(at(CubeMemory::L0B).holds(load.target) ? CubeMemory::L0B : CubeMemory::L0A);
  const Tick tick = pipes_.issue(Pipe::Mte1);
  const int64_t bytes = load.rows * kFractalBytes;
  for (int64_t column = 0; column < load.columns; ++column) {
    const uint8_t* const source =
        load.source + ((load.first_column + column) * load.source_stride + load.first_row) * kFractalBytes;
    const uint8_t* const target = load.target + column * load.target_stride * kFractalBytes;
    l0.write(span_in(l0, target, kFractalBytes, bytes, "LoadData"), bytes, tick)
        .copy_from(l1.read(span_in(l1, source, kBlockBytes, bytes, "LoadData"), bytes, tick), bytes);
  }
}

void Cube::load_squares(const ascend_sim::SquareLoad& load) {
  LocalMemory& l1 = at(CubeMemory::L1);
  LocalMemory& l0 = at(at(CubeMemory::L0B).holds(load.target) ? CubeMemory::L0B : CubeMemory::L0A);
  const Tick tick = pipes_.issue(Pipe::Mte1);
  const int64_t item = load.item_bytes;
  const int64_t columns = kBlockBytes / item;
  const int64_t fractals = load.transposes ? kFractalRows / columns : 1;
  const int64_t bytes = fractals * kFractalBytes;
  for (int64_t square = 0; square < load.count; ++square) {
    const uint8_t* const source = load.source + (load.first + square * load.source_stride) * bytes;
    const Cells from = l1.read(span_in(l1, source, kBlockBytes, bytes, "LoadData"), bytes, tick);
    for (int64_t fractal = 0; fractal < fractals; ++fractal) {
      const int64_t place = square * (load.target_gap + 1) + fractal * (load.fractal_gap + 1);
      const Cells to =
          l0.write(span_in(l0, load.target + place * kFractalBytes, kFractalBytes, kFractalBytes, "LoadData"),
                   kFractalBytes, tick);
      if (!load.transposes) to.copy_from(from, kFractalBytes);
      for (int64_t i = 0; load.transposes && i < kFractalRows * columns; ++i) {
        const int64_t old_row = fractal * columns + i % columns;
        const int64_t old_column = i / columns;
        (to + i * item)
            .copy_from(
                from + (old_column / columns * kFractalBytes + old_row * kBlockBytes + old_column % columns * item),
                item);
      }
    }
  }
}

Cube::Rows Cube::factor(LocalMemory& memory, const uint8_t* address, int64_t rows,
                        const ascend_sim::Multiplication& product, Tick tick) {
  const DType dtype = lanes::dtype_of(product.type);
  const int64_t item = bytes_of(dtype);
  const int64_t bands = ceil_div(rows, kFractalRows);
  // The 910B's L0A has the fractals of each band of rows together.
  const bool is_by_bands = !pipes_.has_registers() && &memory == &at(CubeMemory::L0A);
  const int64_t depth = is_by_bands && product.aligns_depth ? ceil_align(product.depth, kFractalRows) : product.depth;
  const int64_t blocks = ceil_div(depth * item, kBlockBytes);
  const int64_t bytes = blocks * bands * kFractalBytes;
  const Cells cells = memory.read(span_in(memory, address, kFractalBytes, bytes, "Mmad"), bytes, tick);
  Rows dense{{}, std::vector(rows, Poison::None)};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t byte = 0; byte < product.depth * item; byte += item) {
      const int64_t band = row / kFractalRows;
      const int64_t fractal = is_by_bands ? band * blocks + byte / kBlockBytes : byte / kBlockBytes * bands + band;
      const lanes::Lane element =
          item_at(cells + (fractal * kFractalBytes + row % kFractalRows * kBlockBytes + byte % kBlockBytes), item);
      dense.values.push_back(static_cast<float>(lanes::real_of(dtype, element.bits)));
      dense.poison[row] = std::max(dense.poison[row], element.poison);
    }
  }
  return dense;
}

void Cube::multiply(const ascend_sim::Multiplication& product) {
  const auto [rows, columns, depth] = std::tuple(product.rows, product.columns, product.depth);
  expect_within("the largest of Mmad's m, n and k", std::max({rows, columns, depth}), 0, 4095);
  if (rows == 0 || columns == 0 || depth == 0) return;
  expect(rows > 1 || product.disables_gemv, "an Mmad of one row reads it without fractals, unless disableGemv is set");
  const Tick tick = pipes_.issue(Pipe::M);
  const Rows left = factor(at(CubeMemory::L0A), product.left, rows, product, tick);
  const Rows right = factor(at(CubeMemory::L0B), product.right, columns, product, tick);

  LocalMemory& l0c = at(CubeMemory::L0C);
  const int64_t padded_rows = ceil_align(rows, kFractalRows);
  const int64_t bytes = padded_rows * ceil_align(columns, kFractalRows) * kSumBytes;
  const Cells sums = l0c.write(span_in(l0c, product.result, 2 * kFractalBytes, bytes, "Mmad"), bytes, tick);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const Cells cell = sums + sum_offset(row, column, padded_rows);
      const lanes::Lane before = product.accumulates ? item_at(cell, kSumBytes) : lanes::Lane();
      auto sum = static_cast<float>(lanes::real_of(DType::Float32, before.bits));
      for (int64_t k = 0; k < depth; ++k) sum += left.values[row * depth + k] * right.values[column * depth + k];
      set_item(cell, kSumBytes,
               {lanes::bits_of_real(DType::Float32, limited(sum, DType::Float32)),
                std::max({before.poison, left.poison[row], right.poison[column]})});
    }
  }
  const int64_t steps = product.type == ascend_sim::Type::Float ? depth : ceil_div(depth, kFractalRows);
  counters_.cube_operations += ceil_div(rows, kFractalRows) * ceil_div(columns, kFractalRows) * steps;
  if (rows / kFractalRows * (columns / kFractalRows) >= kMinOrderedFractals) pipes_.barrier(Pipe::M);
}

void Cube::store_result(const ascend_sim::ResultStore& store) {
  expect_within("Fixpipe's nSize", store.columns, 0, 4095);
  if (store.rows == 0 || store.columns == 0) return;
  expect(store.rows == 1 || store.pitch >= store.columns, "Fixpipe's rows overlap: dstStride is less than nSize");
  const DType dtype = lanes::dtype_of(store.type);
  const int64_t item = bytes_of(dtype);
  LocalMemory& l0c = at(CubeMemory::L0C);
  const Tick tick = pipes_.issue(Pipe::Fix);
  const int64_t bytes = sum_offset(store.rows - 1, store.columns - 1, store.block_stride) + kSumBytes;
  const Cells sums = l0c.read(span_in(l0c, store.local, kFractalRows * kSumBytes, bytes, "Fixpipe"), bytes, tick);
  for (int64_t row = 0; row < store.rows; ++row) {
    const Cells far = burst(store.global + row * store.pitch * item, store.columns * item, tick);
    for (int64_t column = 0; column < store.columns; ++column) {
      const lanes::Lane sum = item_at(sums + sum_offset(row, column, store.block_stride), kSumBytes);
      const double value = limited(lanes::real_of(DType::Float32, sum.bits), dtype);
      set_item(far + column * item, item, {lanes::bits_of_real(dtype, value), sum.poison});
    }
  }
  ++counters_.copies;
}

}  // namespace tilefold::ascend
