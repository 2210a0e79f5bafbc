#include "fusion/storing.h"

namespace tilefold {
namespace {

/// Below this weight, computing a value again costs less than storing and loading it.
constexpr int64_t kMinWeightToKeep = 8;
/// An expensive value with more uses than this is always stored, which bounds the size of the code.
constexpr int64_t kMaxRepeats = 4;
/// A cheaper value is stored if one sweep would repeat this much work for it, as a stencil of a stencil would.
constexpr int64_t kMinRepeatedWeight = 16;
/// Even a cheap value is stored if it is this large and each element is used this often, as `2 * a` is in `2 * a @ b`.
constexpr double kMinFactorElements = 1 << 18;
constexpr double kMinFactorRepeats = 256;

}  // namespace

bool Demand::is_heavy() const { return uses > kMaxRepeats || overflows_sweep || max_evaluations_of_use > 2 * elements; }

bool Demand::is_worth_storing(bool spares_memory) const {
  if (weight >= kMinWeightToKeep && (is_heavy() || (evaluations > elements && !spares_memory))) return true;
  if (weight * (max_uses_in_sweep - 1) >= kMinRepeatedWeight && evaluations > 2 * elements) return true;
  // A conversion is left to the product, which reads half as many bytes that way.
  return weight > 0 && !converts && elements >= kMinFactorElements && evaluations >= kMinFactorRepeats * elements;
}

}  // namespace tilefold
