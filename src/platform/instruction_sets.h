// All that the planner and the code generator know about a kind of processor. They never ask for an architecture.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tilefold {

struct InstructionSet {
  /// Of all its vector registers together.
  int64_t register_bytes() const { return vector_bytes * vector_registers; }

  std::string_view name;  ///< LLVM's, for the plainest processor that has it.
  /// LLVM's names of the features that the fields below rely on. Unused places are empty.
  std::array<std::string_view, 3> features = {};
  std::string_view tuning = {};  ///< An LLVM feature that only steers its choice of instructions.
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  /// The size of the narrowest element that has masked loads and stores. It is 16 if none has.
  int64_t min_masked_bytes = 16;
  bool has_gather = false;
  bool converts_float16 = false;
  /// Its minimum and maximum of floats give NaN if either operand is one.
  bool extremes_keep_nan = false;
};

/// Those of this architecture. Each includes the ones before it, and a *level* is an index here.
inline constexpr std::array kInstructionSets = {
#if defined(__x86_64__)
    InstructionSet{.name = "x86-64", .features = {"64bit"}},
    InstructionSet{.name = "x86-64-v3",
                   .features = {"avx2", "f16c"},
                   .vector_bytes = 32,
                   .min_masked_bytes = 4,
                   .converts_float16 = true},
    InstructionSet{.name = "x86-64-v4",
                   .features = {"avx512bw", "avx512vl", "f16c"},
                   // LLVM would spell one permutation as several shuffles on Zen 4, where it costs no more than each.
                   .tuning = "+fast-variable-crosslane-shuffle",
                   .vector_bytes = 64,
                   .vector_registers = 32,
                   .min_masked_bytes = 1,
                   .has_gather = true,
                   .converts_float16 = true},
#elif defined(__aarch64__)
    InstructionSet{.name = "generic",
                   .features = {"neon"},
                   .vector_registers = 32,
                   .converts_float16 = true,
                   .extremes_keep_nan = true},
#else
#error "Tilefold runs on x86-64 and AArch64"
#endif
};

}  // namespace tilefold
