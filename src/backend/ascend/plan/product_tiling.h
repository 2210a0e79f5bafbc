// What the host tells the Cube of one matrix product. Freestanding: the planner fills it, and the kernel reads it.

#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays, modernize-deprecated-headers): there is no standard library here.
#include <stdint.h>

namespace tilefold {

constexpr int kMaxBatchAxes = 4;
/// The Cube multiplies *fractals* of 16 rows by 32 bytes.
constexpr int64_t kFractalRows = 16;
// With these, two of each buffer fit L1 and L0C. The last is how much of each row L1 holds at a time.
constexpr int64_t kMaxTileRows = 128;
constexpr int64_t kMaxTileColumns = 256;
constexpr int64_t kMaxMemBaseTileColumns = 128;
constexpr int64_t kStagedBytes = 512;

/// In elements. Both factors are taken as rows along the summed axis, so the right one has a row for each column of
/// the result. A step is along a row.
struct MatrixLayout {
  int64_t offset;
  int64_t row_stride;
  int64_t step;
  int64_t batch_strides[kMaxBatchAxes];
};

/// How the product is handed to the next stage piece by piece. That stage's chunks cover whole *lines* of it: rows or
/// columns, numbered through all the batches. A *panel* is what a Cube hands over at once, half to each sub-block.
struct Feed {
  int64_t chunks;  ///< 0 if the next stage waits for the whole product instead.
  int64_t chunks_per_half;
  int64_t lines_per_chunk;
  // The chunks come in runs, of which each may end in a short one.
  int64_t chunks_per_run;
  int64_t lines_per_run;
  int32_t is_by_columns;
};

struct ProductTiling {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t batches;
  int64_t batch_shape[kMaxBatchAxes];  ///< The innermost axis first.
  MatrixLayout arrays[3];              ///< The formula's two factors, and the result.
  int32_t left;                        ///< Which factor has the result's rows. Its columns must be contiguous.
  int32_t blocks;
  int64_t tile_rows;
  int64_t tile_columns;
  Feed feed;
};

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays, modernize-deprecated-headers)
