#include "scalar/trigonometry.h"

#include <algorithm>
#include <numbers>

#include "scalar/double_words.h"
#include "scalar/float_parts.h"
#include "scalar/polynomials.h"

namespace tilefold::maths {
namespace {

using namespace polynomials;

/// The bits of 1 / (2 pi), from 64 places before the point.
constexpr std::array<uint64_t, 20> kTurnsPerRadian = {
    0x0000000000000000, 0x28BE60DB9391054A, 0x7F09D5F47D4D3770, 0x36D8A5664F10E410, 0x7F9458EAF7AEF158,
    0x6DC91B8E909374B8, 0x01924BBA82746487, 0x3F877AC72C4A69CF, 0xBA208D7D4BAED121, 0x3A671C09AD17DF90,
    0x4E64758E60D4CE7D, 0x272117E2EF7E4A0E, 0xC7FE25FFF7816603, 0xFBCBC462D6829B47, 0xDB4D9FB3C9F2C26D,
    0xD3D18FD9A797FA8B, 0x5D49EEB1FAF97C5E, 0xCF41CE7DE294A4BA, 0x9AFED7EC47E35742, 0x1580CC11BF1EDAEA};

/// sin(angle + quadrant * pi / 2), for |angle| <= pi / 4. Only the low bits of `quadrant` matter.
Value sine(const Pair& angle, Value quadrant) {
  const auto& [r, rest] = angle;
  const Value z = r * r;
  const Value sin = r + fma(r * z, polynomial(z, kSin32, kSin64), rest);
  const Value cos = fma(z, polynomial(z, kCos32, kCos64), -(r * rest)) + 1;
  const Value flip = (quadrant >> 1) << static_cast<int>(8 * bytes_of(r.dtype) - 1);
  return bitcast(bits_of(select((quadrant & 1) == 0, sin, cos)) ^ flip, r.dtype);
}

/// Three words of kTurnsPerRadian, starting at bit `first` and of the same width as it. The lookup is a tree of
/// selects, with one level for each bit of the word's index.
Values turns_from_bit(Value first, int word_number_bits) {
  const auto width = static_cast<int>(8 * bytes_of(first.dtype));
  Values words;
  for (const uint64_t word : kTurnsPerRadian) {
    for (int at = 0; at < 64; at += width)
      words.push_back(first.builder->constant({first.dtype, word << at >> (64 - width)}));
  }
  for (int bit = word_number_bits; bit-- > 0;) {
    const Value is_later = (first & (width << bit)) != 0;
    for (size_t i = 0; i + (1U << bit) < words.size(); ++i)
      words[i] = select(is_later, words[i + (1U << bit)], words[i]);
  }
  const Value shift = first & (width - 1);
  Values shifted;
  for (size_t i = 0; i < 3; ++i) {
    shifted.push_back(apply(Op::ShiftLeft, {words[i], shift}) |
                      apply(Op::ShiftRight, {words[i + 1] >> 1, shift ^ shift.like(width - 1)}));
  }
  return shifted;
}

Value high_word_of_product(Value a, Value b) {
  const auto low = [](Value word) { return word & 0xFFFFFFFF; };
  const Value first = (a >> 32) * low(b) + ((low(a) * low(b)) >> 32);
  const Value second = low(a) * (b >> 32) + low(first);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

}  // namespace

Values sin_of_moderate(Value x, int quarters) {
  const Value shift = x.like(rounding_shift(x.dtype) + quarters);
  const Value shifted = fma(x, x.like(2 * std::numbers::inv_pi), shift);
  const Value back = shift - shifted;
  const Value second = back * kQuarterTurn.part(x, 1);
  // The first difference is exact, and has no bits below the last of `second`, which makes their sum exact too.
  Pair angle = exact_sum(fma(back, kQuarterTurn.part(x, 0), x), second);
  angle.low = angle.low + fma(back, kQuarterTurn.part(x, 2), fma(back, kQuarterTurn.part(x, 1), -second));
  const Value result = sine(angle, bits_of(shifted));
  const Value is_huge = (abs(x) > (x.dtype == DType::Float64 ? 0x1p40 : 0x1p17)) & (abs(x) < kInfinity);
  return {quarters == 0 ? select(x == 0, x, result) : result, is_huge};
}

/// Payne and Hanek's reduction: uses only the bits of 1 / (2 pi) whose product with x is neither a whole number of
/// turns nor negligible.
Value sin_of_huge(Value x, int quarters) {
  const Value wide = cast(x, DType::Float64);
  const Value bits = bits_of(abs(wide));
  const Value mantissa = (bits & (0x1p52 - 1)) | bits.like(0x1p52);
  const Values turns = turns_from_bit((bits >> 52) - (1023 + 52 - 64), x.dtype == DType::Float64 ? 5 : 2);

  // The fraction of a turn, to 128 bits.
  const Value middle = mantissa * turns[1];
  const Value low = middle + high_word_of_product(mantissa, turns[2]);
  const Value high = mantissa * turns[0] + high_word_of_product(mantissa, turns[1]) + cast(low < middle, DType::UInt64);

  const auto real = [](Value piece, double unit) { return cast(bitcast(piece, DType::Int64), DType::Float64) * unit; };
  Pair part = exact_sum(real((high >> 9) << 11, 0x1p-64), real(((high & 0x1FF) << 44) | (low >> 20), 0x1p-106));
  part.low = part.low + real(low & 0xFFFFF, 0x1p-126);
  // For a negative x, add half a turn to the sine. The cosine is even, and always a quarter turn ahead.
  const Value turned = quarters == 0 ? (bits_of(wide) >> 63) << 1 : bits.like(1);
  return cast(sine(product(part, kQuarterTurn.pair(wide)), ((high + 0x1p61) >> 62) + turned), x.dtype);
}

Value sin_of_huge_in_32_bits(Value x, int quarters) {
  const Value bits = bits_of(abs(x));
  const Value zero = bits.like(0);
  const DoubleWord mantissa = {(bits & (0x1p23 - 1)) | bits.like(0x1p23), zero};
  const Values turns = turns_from_bit((bits >> 23) - (127 + 23 - 64), 3);
  const auto [low, high] =
      mantissa * DoubleWord{turns[1], turns[0]} + DoubleWord{(mantissa * DoubleWord{turns[2], zero}).high, zero};

  const auto real = [](Value piece, double unit) { return cast(bitcast(piece, DType::Int32), DType::Float32) * unit; };
  Pair part = exact_sum(real((high >> 6) << 8, 0x1p-32), real(((high & 0x3F) << 18) | (low >> 14), 0x1p-48));
  part.low = part.low + real(low & 0x3FFF, 0x1p-62);
  const Value turned = quarters == 0 ? (bits_of(x) >> 31) << 1 : bits.like(1);
  return sine(product(part, kQuarterTurn.pair(x)), ((high + 0x1p29) >> 30) + turned);
}

}  // namespace tilefold::maths
