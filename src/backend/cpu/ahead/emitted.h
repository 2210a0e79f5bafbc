// What an object file from `emit(target="cpu")` hands to the runtime that it is linked with (src/standalone).
//
// Fusion, the order of accumulation and the loop forms all depend on extents, so the runtime has the planner, and the
// object has the graph. For each new shape the runtime plans as the JIT would, and so gives the same bits. It then
// finds each stage's code by its key among the object's kernels.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cpu/runtime/stage_code.h"
#include "backend/cpu/target.h"
#include "graph/graph.h"

namespace tilefold::cpu {

inline Target target_at(int64_t level) { return {kInstructionSets[level], std::string(kInstructionSets[level].name)}; }

struct EmittedKernel {
  std::array<char, 32> key;
  int64_t level;
  FunctionAddresses functions;
};

struct EmittedFormula {
  const char* bytes;  ///< A sealed archive of a Signature and the graph, `with_zeros_counted`.
  int64_t byte_count;
  const EmittedKernel* kernels;
  int64_t kernel_count;
  int64_t levels;  ///< A bit for each that it was built for.
  /// Null unless the graph sorts. Only then does the linker keep that part of the runtime.
  const void* sorts;
};

struct Signature {
  struct Array {
    DType dtype;
    int64_t rank;
  };

  std::vector<Array> inputs;
  std::vector<Number> numbers;        ///< Those of the example.
  std::vector<int64_t> open_numbers;  ///< Those that each call gives, in the dtype of `passed_dtype`.
};

inline constexpr std::string_view kEmittedTitle = "tilefold formula " TILEFOLD_VERSION;

/// An archive is mostly zeros. Here, each is followed by how many more come after it.
inline std::string with_zeros_counted(std::string_view bytes) {
  std::string packed;
  for (size_t i = 0; i < bytes.size(); ++i) {
    packed += bytes[i];
    if (bytes[i] != '\0') continue;
    const size_t more = std::min({bytes.find_first_not_of('\0', i), bytes.size(), i + INT8_MAX}) - i - 1;
    packed += static_cast<char>(more);
    i += more;
  }
  return packed;
}

inline std::string with_zeros_restored(std::string_view packed) {
  std::string bytes;
  for (size_t i = 0; i < packed.size(); ++i) {
    bytes += packed[i];
    if (packed[i] == '\0') bytes.append(packed.at(++i), '\0');
  }
  return bytes;
}

/// C has no halves, and narrow integers are passed differently on each system.
constexpr DType passed_dtype(DType number) {
  if (kind_of(number) == DTypeKind::Float) return DType::Float64;
  return number == DType::UInt64 ? number : DType::Int64;
}

}  // namespace tilefold::cpu
