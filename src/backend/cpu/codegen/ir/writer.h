#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "scalar/number.h"

namespace tilefold::cpu {

class IrWriter;
struct Progression;

/// A value in LLVM IR: a vector, or a scalar that stands for the same value in every lane. Addresses and counts are
/// scalar int64s, and halves are held as their bits.
struct Reg {
  std::string type() const;
  /// As an operand is written: `<16 x float> %7`.
  std::string typed() const { return type() + ' ' + name; }
  /// As it appears in an intrinsic's name: `v16f32`.
  std::string mangled_type() const;

  IrWriter* writer = nullptr;
  DType dtype = DType::Int64;
  int64_t width = 1;
  std::string name = {};
  std::optional<int64_t> known = {};  ///< The value of an int64 or a condition that is a compile-time constant.
  std::shared_ptr<const Progression> progression = {};  ///< Set for some vectors whose lanes are evenly spaced.
  bool is_lane_count = false;                           ///< It is known to be from 0 to a vector's width.
};
using Regs = std::vector<Reg>;

/// Lane i is `first + i * step`. Without a step, every lane is `first`.
struct Progression {
  Reg first;
  std::optional<Reg> step = {};
};

/// Writes a module of LLVM IR as text, in SSA form from the start, so that only dead code need be removed from it.
class IrWriter {
 public:
  /// Defines a function from int64s to an int64.
  void function(std::string_view name, int64_t parameters, const std::function<Reg(const Regs&)>& body);
  std::string text() const;

  /// Writes an instruction that has a result.
  template <class... Args>
  Reg emit(DType dtype, int64_t width, fmt::format_string<Args...> format, Args&&... args) {
    return {this, dtype, width, define(fmt::format(format, std::forward<Args>(args)...))};
  }
  /// Writes an instruction whose result has no dtype, and gives the result's name.
  std::string define(std::string_view instruction);
  void statement(std::string_view instruction);
  /// The text of a call to an intrinsic, which this declares. Each argument is its type, a space and its value.
  std::string call(std::string_view result_type, std::string_view name, const std::vector<std::string>& arguments);

  Reg integer(int64_t value);
  Reg constant(Number number);
  /// Each in every lane.
  Regs constants(const std::vector<Number>& numbers, int64_t width);
  /// A constant vector of integers or bools.
  Reg sequence(DType dtype, const std::vector<int64_t>& values);
  /// Of int64s.
  Reg progression(const Reg& first, const Reg& step, int64_t width);
  Reg splat(const Reg& value, int64_t width);
  /// Lane i of the result is lane `lanes[i]` of `a` and `b` laid end to end, or undefined where that is negative.
  Reg shuffle(const Reg& a, const Reg& b, const std::vector<int64_t>& lanes);
  /// As an operand: `ptr %7`.
  std::string pointer(const Reg& address);
  /// The address of new memory on the stack.
  Reg stack_buffer(int64_t bytes);

  using LoopBody = std::function<Regs(const Reg& index, const Regs& carried)>;
  /// Runs `body` `count` times, which may be none. A loop with a constant count is unrolled.
  Regs repeat(const Reg& count, const Regs& initial, const LoopBody& body);
  /// Runs `body` until the last value that it gives, which is not carried, is false.
  Regs repeat_while(const Regs& initial, const std::function<Regs(const Regs& carried)>& body);
  /// As `repeat`, for a loop that carries nothing.
  void for_each(const Reg& count, const std::function<void(const Reg& index)>& body);
  Regs choose(const Reg& condition, const std::function<Regs()>& if_true, const std::function<Regs()>& if_false);
  void when(const Reg& condition, const std::function<void()>& body);

 private:
  /// Values, and the block that they come from.
  struct Edge {
    Regs values;
    std::string block;
  };

  std::string fresh(std::string_view prefix) { return fmt::format("{}{}", prefix, next_name_++); }
  void start_block(const std::string& label);
  /// Writes a loop's body, in which each value is `initial` or the result of the round before. The caller branches.
  Regs loop_block(const std::string& label, const Regs& initial, const std::function<Regs(const Regs&)>& body);
  static std::string phi(const Edge& a, const Edge& b, size_t index);
  Regs join(const Edge& a, const Edge& b);

  std::vector<std::string> lines_;
  std::set<std::string> declarations_;
  std::string block_;
  size_t entry_line_ = 0;
  int64_t next_name_ = 0;
};

/// The same count, for a loop that must stay a loop.
inline Reg rolled(Reg count) {
  count.known.reset();
  return count;
}

// Arithmetic on addresses and counts. Constants are folded.
Reg operator+(const Reg& a, const Reg& b);
Reg operator-(const Reg& a, const Reg& b);
Reg operator*(const Reg& a, const Reg& b);
Reg operator<(const Reg& a, const Reg& b);
/// For a count that is not negative.
Reg operator/(const Reg& a, int64_t divisor);
/// For a count that is not negative, and a divisor that is positive.
Reg ceil_quotient(const Reg& a, const Reg& divisor);
Reg min(const Reg& a, const Reg& b);
Reg max(const Reg& a, const Reg& b);
inline Reg operator+(const Reg& a, int64_t b) { return a + a.writer->integer(b); }
inline Reg operator*(const Reg& a, int64_t b) { return a * a.writer->integer(b); }

}  // namespace tilefold::cpu
