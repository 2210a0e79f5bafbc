#include "backend/ascend/plan/legalize.h"

#include <algorithm>

#include "scalar/double_words.h"
#include "scalar/float_pairs.h"
#include "scalar/maths.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

bool is_double_word(DType dtype) { return is_integer(dtype) && bytes_of(dtype) == 8; }

/// A value of the original function. A half is held as the float32 that equals it, and a narrow integer is
/// extended to 32 bits.
struct Held {
  DoubleWord both() const { return {word, second}; }
  Pair pair() const { return {word, second}; }

  DType dtype = DType::Bool;
  Value word = {};
  Value second = {};  ///< Only for a value of 8 bytes.
};
using HeldValues = std::vector<Held>;

Held held(DType dtype, const DoubleWord& words) { return {dtype, words.low, words.high}; }

/// The low bits of a word, as an integer of this dtype.
Held wrapped(Value word, DType dtype) {
  word = bitcast(word, word_dtypes(dtype)[0]);
  const int spare = static_cast<int>(32 - 8 * bytes_of(dtype));
  if (spare == 0) return {dtype, word};
  return {dtype, is_signed(dtype) ? (word << spare) >> spare : word & (0xFFFFFFFFU >> spare)};
}

/// MaxNum or MinNum, which pass over a NaN.
Value extreme_number(Op op, Value a, Value b) { return select(is_nan(a) | (op == Op::MaxNum ? a < b : b < a), b, a); }

/// Processors disagree on division by 0 and by -1, so those divisors never reach the instruction.
Value integer_quotient(Value a, Value b) {
  if (!is_signed(a.dtype)) return select(b == 0, b, a / select(b == 0, b.like(1), b));
  const Value is_special = (b == 0) | (b == -1);
  return select(is_special, a * b, a / select(is_special, b.like(1), b));
}

Held float_to_integer(Value x, DType to) {
  if (is_double_word(to)) return held(to, from_float(x, is_signed(to)));
  if (to == DType::UInt32) {
    const DoubleWord wide = from_float(x, false);
    return {to, select(wide.high == 0, wide.low, wide.low.like(0x1p32 - 1))};
  }
  const double most = Number::highest(to).as_double();
  const Value is_beyond = x >= x.like(most);
  const Value within = select(is_beyond | is_nan(x), x.like(0), at_least(x, Number::lowest(to).as_double()));
  const Value whole = bitcast(cast(within, DType::Int32), word_dtypes(to)[0]);
  return {to, select(is_beyond, whole.like(most), whole)};
}

class WordWriter {
 public:
  explicit WordWriter(Doubles doubles) : doubles_(doubles) {}

  Legalized write(const Function& function) && {
    HeldValues arguments;
    for (const DType dtype : function.params) arguments.push_back(received(dtype));
    Values results;
    for (const Held& result : call(function, arguments)) results = concat(std::move(results), delivered(result));
    return {builder_.finish(results), refusal_};
  }

 private:
  Held received(DType dtype) {
    const Values words = builder_.params(word_dtypes(dtype));
    if (bytes_of(dtype) == 8) return {dtype, words[0], words[1]};
    if (dtype == DType::Bool) return {dtype, words[0] != 0};
    if (is_float(dtype)) return {dtype, cast(words[0], DType::Float32)};
    return is_signed(dtype) ? wrapped(words[0], dtype) : Held{dtype, words[0]};
  }

  Values delivered(const Held& x) {
    if (bytes_of(x.dtype) == 8) return {x.word, x.second};
    if (x.dtype == DType::Bool) return {converted(x, DType::UInt32).word};
    if (!is_half(x.dtype)) return {x.word};
    const auto narrow = halves_.find(std::pair(x.word.id, x.dtype));
    return {narrow != halves_.end() ? narrow->second : cast(x.word, x.dtype)};
  }

  HeldValues call(const Function& function, const HeldValues& arguments) {
    HeldValues values;
    for (const Instruction& instruction : function.instructions) {
      HeldValues operands;
      for (const int operand : instruction.operands()) operands.push_back(values[operand]);
      Held& value = values.emplace_back(instruction.op == Op::Param ? arguments[instruction.immediate]
                                                                    : compute(instruction, operands));
      if (value.dtype == DType::Float64 && value.second.builder == nullptr) value.second = value.word.like(-0.0);
    }
    HeldValues results;
    for (const int result : function.results) results.push_back(values[result]);
    return results;
  }

  Held compute(const Instruction& instruction, const HeldValues& x) {
    const auto& [op, dtype, slots, immediate] = instruction;
    if (op == Op::Constant) return constant({dtype, immediate});
    if (op == Op::Cast) return converted(x[0], dtype);
    if (op == Op::Select && bytes_of(dtype) == 8) return held(dtype, select(x[0].word, x[1].both(), x[2].both()));
    if (op == Op::Select) return {dtype, select(x[0].word, x[1].word, x[2].word)};
    if (x[0].dtype == DType::Float64 && doubles_ == Doubles::Refused) refuse({Feature::Float64Arithmetic});
    if (const std::optional<Pair> pair = on_pairs(op, x)) return {dtype, pair->high, pair->low};
    if (op == Op::Bitcast) return reinterpreted(x[0], dtype);
    if (is_double_word(x[0].dtype)) return on_double_words(op, dtype, x);
    if (is_maths(op) && op != Op::Exp && op != Op::ExpNonpositive && op != Op::Log) return {dtype, expanded(op, x)};
    Values words;
    for (const Held& operand : x) words.push_back(operand.word);
    if (is_integer(dtype)) return wrapped(on_integers(op, words), dtype);
    if (op == Op::MaxNum || op == Op::MinNum) return {dtype, extreme_number(op, words[0], words[1])};
    if (op == Op::Rem) return {dtype, expanded(Op::Fmod, x)};
    return {dtype, builder_.apply(op, words)};
  }

  std::optional<Pair> on_pairs(Op op, const HeldValues& x) const {
    if (x[0].dtype != DType::Float64 || doubles_ == Doubles::Refused) return std::nullopt;
    std::vector<Pair> pairs(x.size());
    std::ranges::transform(x, pairs.begin(), &Held::pair);
    return apply_to_pairs(op, pairs);
  }

  Held constant(Number number) {
    if (number.dtype == DType::Bool) return {number.dtype, builder_.constant(number)};
    if (is_half(number.dtype)) return {number.dtype, builder_.constant(number.cast(DType::Float32))};
    const std::vector<Number> words = words_of({number});
    return {number.dtype, builder_.constant(words.front()), builder_.constant(words.back())};
  }

  Held converted(const Held& x, DType to) {
    if (x.dtype == DType::Bool) {
      const Held one = constant(Number::from_double(to, 1));
      const Held zero = constant({to, 0});
      return {to, select(x.word, one.word, zero.word), zero.second};
    }
    if (to == DType::Bool) return {to, (is_double_word(x.dtype) ? x.word | x.second : x.word) != 0};
    if (is_float(x.dtype) && !is_float(to)) return float_to_integer(x.word, to);
    if (is_half(to)) {
      const Value narrow = cast(x.word, to);
      const Value wide = cast(narrow, DType::Float32);
      halves_.emplace(std::pair(wide.id, to), narrow);
      return {to, wide};
    }
    if (is_float(to)) return {to, as_float(x)};
    if (!is_double_word(to)) return wrapped(x.word, to);
    if (is_double_word(x.dtype)) return held(to, x.both());
    const Value low = bitcast(x.word, DType::UInt32);
    return {to, low, is_signed(x.dtype) ? bitcast(x.word >> 31, DType::UInt32) : low.like(0)};
  }

  static Value as_float(const Held& x) {
    if (is_float(x.dtype)) return x.word;
    if (is_double_word(x.dtype)) return to_float(x.both(), is_signed(x.dtype));
    return x.dtype == DType::UInt32 ? unsigned_to_float(x.word) : cast(bitcast(x.word, DType::Int32), DType::Float32);
  }

  Held reinterpreted(const Held& x, DType to) {
    if (is_integer(x.dtype) && is_integer(to)) return converted(x, to);
    if (bytes_of(to) == 4) return {to, bitcast(x.word, to)};
    refuse({Feature::FloatBitcasts, std::string(name_of(is_float(to) ? to : x.dtype))});
    return converted(x, to);
  }

  Value on_integers(Op op, const Values& x) {
    if (op == Op::Neg) return x[0].like(0) - x[0];
    if (op == Op::Div) return integer_quotient(x[0], x[1]);
    if (op == Op::Rem) return select(x[1] == 0, x[1], x[0] - integer_quotient(x[0], x[1]) * x[1]);
    return builder_.apply(op, x);
  }

  Held on_double_words(Op op, DType dtype, const HeldValues& x) {
    const DoubleWord a = x.front().both();
    const DoubleWord b = x.back().both();
    const bool has_sign = is_signed(x[0].dtype);
    switch (op) {
      case Op::Add: return held(dtype, a + b);
      case Op::Sub: return held(dtype, a - b);
      case Op::Mul: return held(dtype, a * b);
      case Op::Neg: return held(dtype, -a);
      case Op::Max: return held(dtype, select(is_less(b, a, has_sign), a, b));
      case Op::Min: return held(dtype, select(is_less(a, b, has_sign), a, b));
      case Op::Not: return {dtype, ~a.low, ~a.high};
      case Op::And:
      case Op::Or:
      case Op::Xor: return {dtype, apply(op, {a.low, b.low}), apply(op, {a.high, b.high})};
      case Op::Eq: return {dtype, are_equal(a, b)};
      case Op::Ne: return {dtype, ~are_equal(a, b)};
      case Op::Lt: return {dtype, is_less(a, b, has_sign)};
      case Op::Le: return {dtype, ~is_less(b, a, has_sign)};
      default:
        refuse({op == Op::Div || op == Op::Rem ? Feature::Int64Division : Feature::Int64Shifts,
                std::string(name_of(dtype))});
    }
    return x[0];
  }

  Value expanded(Op op, HeldValues x) {
    for (Held& operand : x) operand.dtype = DType::Float32;
    return call(expansion_in_32_bits(op), x)[0].word;
  }

  void refuse(Refusal what) {
    if (!refusal_) refusal_ = std::move(what);
  }

  Doubles doubles_;
  Builder builder_;
  std::optional<Refusal> refusal_;
  /// For a float32 that was widened from a half, that half.
  std::map<std::pair<int, DType>, Value> halves_;
};

}  // namespace

std::vector<DType> word_dtypes(DType dtype) {
  if (is_double_word(dtype)) return {DType::UInt32, DType::UInt32};
  if (dtype == DType::Float64) return {DType::Float32, DType::Float32};
  if (is_float(dtype)) return {dtype};
  return {is_signed(dtype) ? DType::Int32 : DType::UInt32};
}

std::vector<DType> word_dtypes(const std::vector<DType>& dtypes) {
  std::vector<DType> words;
  for (const DType dtype : dtypes) words = concat(std::move(words), word_dtypes(dtype));
  return words;
}

std::vector<Number> words_of(const std::vector<Number>& numbers) {
  std::vector<Number> words;
  for (const Number& number : numbers) {
    words.push_back(number.cast(word_dtypes(number.dtype)[0]));
    if (is_double_word(number.dtype)) words.push_back({DType::UInt32, number.bits >> 32});
    if (number.dtype != DType::Float64) continue;
    const double rest = number.as_double() - words.back().as_double();
    words.push_back(Number::from_double(DType::Float32, std::isfinite(rest) ? rest : 0));
  }
  return words;
}

Legalized legalize(const Function& function, Doubles doubles) { return WordWriter(doubles).write(function); }

}  // namespace tilefold
