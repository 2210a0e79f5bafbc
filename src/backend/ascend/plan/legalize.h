#pragma once

#include <string>
#include <vector>

#include "scalar/builder.h"

namespace tilefold {

/// How a processor whose lanes have 32 bits holds a value: a 64-bit integer as its low and high words, float64 as a sum
/// of two float32, and the rest as one word. Of a narrower integer that it is given, only its own bits count.
std::vector<DType> word_dtypes(DType dtype);
std::vector<DType> word_dtypes(const std::vector<DType>& dtypes);
std::vector<Number> words_of(const std::vector<Number>& numbers);

/// A function for such a processor. It computes on float32, int32, uint32 and bool, casts only between float32 and
/// int32 or a half, has no maths functions but Exp and Log, and no Rem, MaxNum, MinNum or extreme of floats.
struct InWords {
  Function function;
  /// What it could not express. The function is then of use only to estimate a cost.
  std::string refusal;
};

/// Whether arithmetic on float64 is a refusal, or is done on those sums, which have 48 bits and the range of float32.
enum class Doubles : uint8_t { Refused, Paired };

/// The parameters and results are the words of the original's.
InWords in_words(const Function& function, Doubles doubles = Doubles::Refused);

}  // namespace tilefold
