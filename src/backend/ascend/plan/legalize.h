#pragma once

#include <optional>
#include <vector>

#include "backend/support.h"
#include "scalar/builder.h"

namespace tilefold {

/// The *words*, or 32-bit lanes, in which Ascend holds a value: a 64-bit integer as its low and high halves, float64 as
/// a sum of two float32, and anything else as one word. A narrower integer that is passed in may have any high bits.
std::vector<DType> word_dtypes(DType dtype);
std::vector<DType> word_dtypes(const std::vector<DType>& dtypes);
std::vector<Number> words_of(const std::vector<Number>& numbers);

/// A function that Ascend can run. It computes on float32, int32, uint32 and bool, casts only between float32 and
/// int32 or a half, has no maths functions but the exponentials and Log, and no Rem, MaxNum or MinNum.
struct Legalized {
  Function function;
  /// Something that could not be expressed. If this is set, the function is good only for cost estimates.
  std::optional<Refusal> refusal;
};

/// Whether float64 arithmetic is refused, or done on pairs of float32, which have 48 bits and the range of float32.
enum class Doubles : uint8_t { Refused, Paired };

/// 32-bit legalisation. The new function's parameters and results are the words of the original's. For example, an
/// int64 `a + b` takes four words, adds the low ones, and adds the high ones and the carry.
Legalized legalize(const Function& function, Doubles doubles = Doubles::Refused);

}  // namespace tilefold
