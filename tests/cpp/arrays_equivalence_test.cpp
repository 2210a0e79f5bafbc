// Formulas that join, shift, index and count, on the cpu back end against the interpreter, bit for bit, on arrays that
// end at a guard page.

#include <gtest/gtest.h>

#include "ops/operation.h"
#include "random_arrays.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// The same seed gives the same formula, in every trace.
class ArrayFormulaWriter {
 public:
  explicit ArrayFormulaWriter(uint64_t seed) : random_(seed) {}

  /// The operands are two arrays of one shape, and one that broadcasts to it.
  Tensors write(const Tensors& t) {
    Tensor x = random_.one_in(2) ? t[0] : t[0] + t[2];
    for (int64_t steps = random_.between(1, 3); steps > 0; --steps) {
      x = moved(x, t[1]);
      if (random_.one_in(3)) x = maximum(x, 1);
    }
    switch (random_.between(0, 8)) {
      case 0: return {sum(x, {.axis = axis_of(x)})};
      case 1: return {cumsum(x, {axis_of(x)}), x};
      case 2: return {histogram(x, {.count = random_.between(1, 40), .range = {{-2, 5.5}}}).counts};
      case 3: return {bincount(reshape(indices(x, 9, false), {-1}), 9, reshape(x, {-1}))};
      case 4: return complex_parts(x);
      case 5: return {times::apply(Reduction::NanMax, times::rescaled(astype(x, DType::Int64), 7, 2), axis_of(x))};
      default: return {x};
    }
  }

 private:
  int64_t axis_of(const Tensor& x) { return random_.between(0, x.rank() - 1); }

  /// Valid indices of the shape of `x`, which depend on its elements.
  static Tensor indices(const Tensor& x, int64_t length, bool may_be_negative) {
    const Tensor scrambled = (astype(x, DType::Int32) & 255) * 7 + arange(x.extent(-1)) * 5;
    return may_be_negative ? scrambled % (2 * length) - length : scrambled % length;
  }

  Tensors complex_parts(const Tensor& x) {
    const Complex z = {astype(x, DType::Float32), astype(roll(x, 1, 0), DType::Float32)};
    const Complex total = sum(random_.one_in(2) ? z * conj(z) : z / sqrt(z), {.axis = axis_of(x)});
    return {total.real, total.imag, square(abs(z))};
  }

  Tensor moved(const Tensor& x, const Tensor& other) {
    const int64_t axis = axis_of(x);
    const int64_t length = shape_of(x)[axis];
    const Tensor few = slice(reshape(other, {-1}), 0, 0, random_.between(1, 40));
    if (length == 0 || checked_product(shape_of(x)) > 20'000) return x;
    const auto mode = static_cast<Padding>(random_.between(0, static_cast<int>(Padding::Wrap)));
    switch (random_.between(0, 9)) {
      case 0: return concatenate({x, slice(x, axis, random_.between(0, length)) * 2, x}, axis);
      case 1: return stack({x, x > 0}, axis_of(x));
      case 2: return pad(x, axis, {random_.between(0, 3), random_.between(0, 20), mode});
      case 3: return roll(x, random_.between(-20, 20), axis) + x;
      case 4: return max(sliding_windows(x, random_.between(1, std::min<int64_t>(length, 5)), axis), {.axis = -1});
      case 5: return take(x, indices(few, length, true), axis);
      case 6: return take_along_axis(x, indices(x, length, true), axis);
      case 7: return with_part(x, {{random_.between(0, 2), -1, random_.between(1, 2)}}, 1);
      case 8: return x + searchsorted(arange(random_.between(1, 70)) - 3, x, Side::Right);
      default: {
        const Tensor places = indices(few, length, true);
        const auto update = random_.among({Update::Replace, Update::Add, Update::Max});
        return scatter(x, {{places}, {axis}}, take(x, (places + 1) % length, axis), update);
      }
    }
  }

  Random random_;
};

TEST(CpuArraysEquivalence, GivesTheInterpretersBitsOnAnyTiling) {
  const auto [first, count] = seeds_to_test(80);
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    Dims shape;
    while (shape.empty() || shape.size() > 4 || checked_product(shape) == 0) shape = random_shape(random, 1000);
    const std::vector<Array> arrays = random_operands(random, shape);
    const std::vector<Argument> arguments(arrays.begin(), arrays.end());
    SCOPED_TRACE(
        fmt::format("seed {}: {}; {}; {}", seed, describe(arrays[0]), describe(arrays[1]), describe(arrays[2])));

    const DynamicFused fused([&](const Tensors& operands) { return ArrayFormulaWriter(~seed).write(operands); });
    const ScopedOptions oracle({.backend = Backend::Interp});
    const auto expected = bits_of_all(fused(arguments));
    for (int attempt = 0; attempt < 2; ++attempt) {
      const ScopedOptions tiling(random_tiling(random));
      ASSERT_EQ(bits_of_all(fused(arguments)), expected);
    }
  }
}

TEST(CpuArraysEquivalence, AnIndexOutOfRangeIsNeverAnAccess) {
  const DynamicFused fused([](const Tensors& t) { return Tensors{sum(take(t[0], t[1], 0), {.axis = 0})}; });
  for (const bool ends_at_guard : {false, true}) {
    for (const int64_t columns : {1, 64}) {
      const Array table = guarded_array(Spec(DType::Float32, {16, columns}), ends_at_guard);
      for (const int64_t wrong : {int64_t{16}, int64_t{-17}, int64_t{1} << 40, std::numeric_limits<int64_t>::min()}) {
        std::vector<int64_t> labels(100, 15);
        labels[77] = wrong;
        const std::vector<Argument> arguments = {table, View(labels.data(), {100})};
        EXPECT_THROW(fused(arguments), ValueError) << wrong;
      }
    }
  }
}

}  // namespace
}  // namespace tilefold
