#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double unit() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  uint64_t bits() { return engine_(); }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

/// The first seed and their number, which TILEFOLD_TEST_SEED and TILEFOLD_TEST_CASES change.
std::pair<int64_t, int64_t> seeds_to_test(int64_t count);

DType random_dtype(Random& random);

/// Mixes tiny, short and long extents, so that every loop form is met.
Dims random_shape(Random& random, int64_t most_elements);

/// For the cpu back end. Tiny budgets make small inputs take many tiles, and the Group template.
Options random_tiling(Random& random);

/// An array that starts or ends at a page which faults when touched. Sanitizers cannot see into compiled kernels.
Array guarded_array(const Spec& spec, bool ends_at_guard);

/// Often dense; otherwise transposed, stepped, reversed, padded, unaligned or, if allowed, broadcast.
Spec random_layout(Random& random, DType dtype, const Dims& shape, bool may_broadcast);

/// Values whose sums round differently in different orders, with ties, and sometimes NaN, infinities and zeros.
void fill_randomly(Random& random, const MutableView& array);

/// Two guarded arrays of the shape and one that broadcasts to it, of any dtypes and layouts.
std::vector<Array> random_operands(Random& random, const Dims& shape);

/// Every element in row-major order, with all NaNs alike.
std::vector<uint64_t> element_bits(const View& array);
std::vector<std::vector<uint64_t>> bits_of_all(const std::vector<Array>& results);

std::string describe(const Spec& spec);

/// Counts the loop forms that a test reaches. "along rows, 4 streams" counts for "along rows" and for "4 streams".
class LoopFormCounts {
 public:
  void add(const KernelPlan& plan);
  /// Those of the forms that were reached fewer than `min_count` times.
  std::vector<std::string> rarer_than(int64_t min_count, std::vector<std::string> forms) const;

 private:
  std::map<std::string, int64_t> counts_;
};

}  // namespace tilefold
