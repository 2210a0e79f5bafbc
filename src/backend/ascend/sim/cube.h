#pragma once

#include <array>

#include "backend/ascend/sim/global_memory.h"
#include "tilefold/dtype.h"

namespace tilefold::ascend {

/// The four memories of a Cube core, the copies between them, and the multiplier.
class Cube final : public ascend_sim::Cube {
 public:
  Cube(CoreId core, Pipes& pipes, GlobalMemory& global, CoreCounters& counters, const bool& keeps_infinities);
  Cube(const Cube&) = delete;
  Cube& operator=(const Cube&) = delete;
  ~Cube() = default;

  /// The bytes in use, in all four.
  int64_t peak_bytes() const;

  uint8_t* place(ascend_sim::CubeMemory memory, uint64_t offset, uint64_t bytes) override;
  void load_matrix(const ascend_sim::MatrixLoad& load) override;
  void load_fractals(const ascend_sim::FractalLoad& load) override;
  void load_squares(const ascend_sim::SquareLoad& load) override;
  void multiply(const ascend_sim::Multiplication& product) override;
  void store_result(const ascend_sim::ResultStore& store) override;

 private:
  /// A factor as row-major floats, with the worst poison of each row.
  struct Rows {
    std::vector<float> values;
    std::vector<Poison> poison;
  };

  LocalMemory& at(ascend_sim::CubeMemory memory) { return memories_[static_cast<size_t>(memory)]; }
  Rows factor(LocalMemory& memory, const uint8_t* address, int64_t rows, const ascend_sim::Multiplication& product,
              Tick tick);
  Cells burst(const uint8_t* begin, int64_t bytes, Tick tick);
  double limited(double value, DType dtype) const;

  CoreId core_;
  Pipes& pipes_;
  GlobalMemory& global_;
  CoreCounters& counters_;
  const bool& keeps_infinities_;
  std::array<LocalMemory, 4> memories_;
};

}  // namespace tilefold::ascend
