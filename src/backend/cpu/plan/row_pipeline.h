// Successive steps of a stencil share no tile axis, since each row of one step needs the neighbouring rows of the step
// before. A *row pipeline* runs such kernels together all the same. It computes the last step a row at a time, and each
// row of an earlier step when that is first needed. Only a few rows of each intermediate exist, and they stay in cache.
//
//     t = a[:-2] + a[2:];  b = t[:-2] + t[2:]        t0 t2 b0, t1 t3 b1, t4 b2, t5 b3, ...

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "kernel/program.h"
#include "tilefold/platform.h"

namespace tilefold::cpu {

/// A *row* of a buffer is one step along its outermost axis in memory.
struct RowPipeline {
  /// A map that stores to some consecutive rows of a buffer.
  struct Writer {
    /// The operand's row at the stage's first row, if its buffer is an intermediate.
    using FirstRow = std::optional<int64_t>;

    std::shared_ptr<const Stage> stage;
    std::optional<int64_t> row_axis;  ///< None if it stores to one row.
    int64_t first_row = 0;
    int64_t row_count = 1;
    std::vector<FirstRow> operand_rows = {};
  };

  struct Table {
    int64_t row_bytes = 0;
    int64_t row_count = 0;
    /// How many rows of it a core keeps. 0 for a result of the pipeline, which is stored whole.
    int64_t kept_rows = 0;
    std::vector<Writer> writers = {};
  };

  bool is_intermediate(int64_t buffer) const { return tables.contains(buffer) && tables.at(buffer).kept_rows > 0; }
  int64_t kept_bytes() const;

  int64_t first_kernel = 0;
  int64_t kernel_count = 0;
  std::map<int64_t, Table> tables;  ///< For each buffer that its kernels write.
};

/// The runs of kernels that gain from a pipeline, each as long as the cache allows.
std::vector<RowPipeline> find_pipelines(const Program& program, const Platform& platform);

}  // namespace tilefold::cpu
