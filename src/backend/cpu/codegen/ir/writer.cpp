#include "backend/cpu/codegen/ir/writer.h"

#include <algorithm>
#include <bit>

#include "backend/cpu/codegen/ir/shuffles.h"
#include "scalar/promotion.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

bool is_llvm_float(DType dtype) { return is_float(dtype) && !is_half(dtype); }

std::string scalar_type(DType dtype) {
  if (is_llvm_float(dtype)) return dtype == DType::Float32 ? "float" : "double";
  return fmt::format("i{}", dtype == DType::Bool ? 1 : 8 * bytes_of(dtype));
}

template <class Fold>
Reg arithmetic(std::string_view instruction, const Reg& a, const Reg& b, Fold fold) {
  if (a.known && b.known) return a.writer->integer(fold(*a.known, *b.known));
  const int64_t width = std::max(a.width, b.width);
  const Reg left = a.writer->splat(a, width);
  return a.writer->emit(a.dtype, width, "{} {}, {}", instruction, left.typed(), a.writer->splat(b, width).name);
}

Reg select(const Reg& condition, const Reg& a, const Reg& b) {
  if (condition.known) return *condition.known != 0 ? a : b;
  return a.writer->emit(a.dtype, 1, "select {}, {}, {}", condition.typed(), a.typed(), b.typed());
}

}  // namespace

std::string Reg::type() const {
  return width == 1 ? scalar_type(dtype) : fmt::format("<{} x {}>", width, scalar_type(dtype));
}

std::string Reg::mangled_type() const {
  const std::string scalar = is_llvm_float(dtype) ? fmt::format("f{}", 8 * bytes_of(dtype)) : scalar_type(dtype);
  return width == 1 ? scalar : fmt::format("v{}{}", width, scalar);
}

void IrWriter::function(std::string_view name, int64_t parameters, const std::function<Reg(const Regs&)>& body) {
  Regs arguments;
  for (int64_t i = 0; i < parameters; ++i) arguments.push_back({this, DType::Int64, 1, fresh("%a")});
  lines_.push_back(
      fmt::format("define i64 @{}({}) nounwind {{", name, comma_separated(arguments, std::mem_fn(&Reg::typed))));
  start_block("entry");
  entry_line_ = lines_.size() - 1;
  statement("ret " + body(arguments).typed());
  lines_.emplace_back("}\n");
}

std::string IrWriter::text() const {
  std::string text;
  for (const std::string& line : lines_) text.append(line).push_back('\n');
  for (const std::string& line : declarations_) text.append(line).push_back('\n');
  return text;
}

std::string IrWriter::define(std::string_view instruction) {
  std::string name = fresh("%v");
  lines_.push_back(fmt::format("  {} = {}", name, instruction));
  return name;
}

void IrWriter::statement(std::string_view instruction) { lines_.push_back(fmt::format("  {}", instruction)); }

std::string IrWriter::call(std::string_view result_type, std::string_view name,
                           const std::vector<std::string>& arguments) {
  const auto type_of = [](const std::string& argument) {
    return argument.substr(0, argument[0] == '<' ? argument.find('>') + 1 : argument.find(' '));
  };
  declarations_.insert(fmt::format("declare {} @{}({})", result_type, name, comma_separated(arguments, type_of)));
  return fmt::format("call {} @{}({})", result_type, name, comma_separated(arguments, std::identity()));
}

Reg IrWriter::integer(int64_t value) { return {this, DType::Int64, 1, std::to_string(value), value}; }

Reg IrWriter::constant(Number number) {
  // LLVM reads a float of either size from the bits of a double.
  return {this, number.dtype, 1,
          is_llvm_float(number.dtype) ? fmt::format("0x{:016X}", std::bit_cast<uint64_t>(number.as_double()))
                                      : std::to_string(number.bits)};
}

Regs IrWriter::constants(const std::vector<Number>& numbers, int64_t width) {
  Regs vectors;
  for (const Number& number : numbers) vectors.push_back(splat(constant(number), width));
  return vectors;
}

Reg IrWriter::sequence(DType dtype, const std::vector<int64_t>& values) {
  if (values.size() == 1) return {this, dtype, 1, std::to_string(values[0])};
  const auto lane = [&](int64_t value) { return fmt::format("{} {}", scalar_type(dtype), value); };
  return {this, dtype, std::ssize(values), fmt::format("<{}>", comma_separated(values, lane))};
}

Reg IrWriter::splat(const Reg& value, int64_t width) {
  if (value.width == width) return value;
  Reg vector{this, value.dtype, width, fmt::format("splat ({})", value.typed())};
  if (value.name[0] == '%') {
    const Reg first = emit(value.dtype, width, "insertelement {} poison, {}, i64 0", vector.type(), value.typed());
    vector = emit(value.dtype, width, "shufflevector {}, {} poison, <{} x i32> zeroinitializer", first.typed(),
                  first.type(), width);
  }
  vector.progression = std::make_shared<Progression>(value);
  return vector;
}

Reg IrWriter::progression(const Reg& first, const Reg& step, int64_t width) {
  Reg vector = sequence(DType::Int64, cpu::progression(width)) * step + first;
  if (width > 1) vector.progression = std::make_shared<Progression>(first, step);
  return vector;
}

Reg IrWriter::shuffle(const Reg& a, const Reg& b, const std::vector<int64_t>& lanes) {
  const auto lane = [](int64_t index) { return index < 0 ? std::string("i32 poison") : fmt::format("i32 {}", index); };
  return emit(a.dtype, std::ssize(lanes), "shufflevector {}, {}, <{} x i32> <{}>", a.typed(), b.typed(), lanes.size(),
              comma_separated(lanes, lane));
}

std::string IrWriter::pointer(const Reg& address) {
  return "ptr " + define(fmt::format("inttoptr {} to ptr", address.typed()));
}

Reg IrWriter::stack_buffer(int64_t bytes) {
  // Only in the entry block is an alloca part of the frame, rather than a move of the stack pointer.
  const std::string name = fresh("%stack");
  lines_[entry_line_] += fmt::format("\n  {} = alloca [{} x i8], align 64", name, bytes);
  return emit(DType::Int64, 1, "ptrtoint ptr {} to i64", name);
}

void IrWriter::start_block(const std::string& label) {
  lines_.push_back(label + ':');
  block_ = label;
}

std::string IrWriter::phi(const Edge& a, const Edge& b, size_t index) {
  return fmt::format("phi {} [{}, %{}], [{}, %{}]", a.values[index].type(), a.values[index].name, a.block,
                     b.values[index].name, b.block);
}

Regs IrWriter::join(const Edge& a, const Edge& b) {
  Regs joined;
  for (size_t i = 0; i < a.values.size(); ++i)
    joined.push_back(emit(a.values[i].dtype, a.values[i].width, "{}", phi(a, b, i)));
  return joined;
}

Regs IrWriter::loop_block(const std::string& label, const Regs& initial, const std::function<Regs(const Regs&)>& body) {
  const Edge entry{initial, block_};
  start_block(label);
  // The phis name values that the body has yet to define, so their lines are filled in afterwards.
  const size_t first_phi = lines_.size();
  Regs carried;
  for (const Reg& value : initial) carried.push_back(emit(value.dtype, value.width, ""));
  const Edge latch{body(carried), block_};
  for (size_t i = 0; i < initial.size(); ++i) lines_[first_phi + i] += phi(entry, latch, i);
  return latch.values;
}

Regs IrWriter::repeat(const Reg& count, const Regs& initial, const LoopBody& body) {
  if (count.known) {
    Regs carried = initial;
    for (int64_t index = 0; index < *count.known; ++index) carried = body(integer(index), carried);
    return carried;
  }
  const std::string loop = fresh("loop");
  const std::string done = fresh("done");
  statement(fmt::format("br {}, label %{}, label %{}", (integer(0) < count).typed(), loop, done));
  const std::string entry = block_;
  Regs results;
  const Regs latch = loop_block(loop, concat(initial, Regs{integer(0)}), [&](const Regs& carried) {
    results = body(carried.back(), slice(carried, 0, std::ssize(initial)));
    return concat(results, Regs{carried.back() + 1});
  });
  const Reg is_last = emit(DType::Bool, 1, "icmp eq {}, {}", latch.back().typed(), count.name);
  statement(fmt::format("br {}, label %{}, label %{}", is_last.typed(), done, loop));
  const Edge exit{results, block_};
  start_block(done);
  return join({initial, entry}, exit);
}

void IrWriter::for_each(const Reg& count, const std::function<void(const Reg& index)>& body) {
  repeat(count, {}, [&](const Reg& index, const Regs&) {
    body(index);
    return Regs();
  });
}

Regs IrWriter::repeat_while(const Regs& initial, const std::function<Regs(const Regs&)>& body) {
  const std::string loop = fresh("loop");
  const std::string done = fresh("done");
  statement("br label %" + loop);
  Regs results = loop_block(loop, initial, body);
  statement(fmt::format("br {}, label %{}, label %{}", results.back().typed(), loop, done));
  start_block(done);
  results.pop_back();
  return results;
}

Regs IrWriter::choose(const Reg& condition, const std::function<Regs()>& if_true,
                      const std::function<Regs()>& if_false) {
  if (condition.known) return *condition.known != 0 ? if_true() : if_false();
  const std::string yes = fresh("yes");
  const std::string no = fresh("no");
  const std::string joined = fresh("joined");
  statement(fmt::format("br {}, label %{}, label %{}", condition.typed(), yes, no));
  const auto branch = [&](const std::string& label, const std::function<Regs()>& body) {
    start_block(label);
    Regs values = body();
    statement("br label %" + joined);
    return Edge{std::move(values), block_};
  };
  const Edge first = branch(yes, if_true);
  const Edge second = branch(no, if_false);
  start_block(joined);
  return join(first, second);
}

void IrWriter::when(const Reg& condition, const std::function<void()>& body) {
  choose(
      condition,
      [&] {
        body();
        return Regs();
      },
      [] { return Regs(); });
}

Reg operator+(const Reg& a, const Reg& b) { return b.known == 0 ? a : arithmetic("add", a, b, std::plus()); }
Reg operator-(const Reg& a, const Reg& b) { return b.known == 0 ? a : arithmetic("sub", a, b, std::minus()); }

Reg operator*(const Reg& a, const Reg& b) {
  if (a.known == 0 || b.known == 1) return a;
  return arithmetic("mul", a, b, std::multiplies());
}

Reg operator/(const Reg& a, int64_t divisor) {
  return divisor == 1 ? a : arithmetic("udiv", a, a.writer->integer(divisor), std::divides());
}

Reg operator<(const Reg& a, const Reg& b) {
  Reg condition = arithmetic("icmp slt", a, b, std::less());
  condition.dtype = DType::Bool;
  return condition;
}

Reg ceil_quotient(const Reg& a, const Reg& divisor) {
  return a.writer->emit(DType::Int64, 1, "udiv {}, {}", (a + divisor + -1).typed(), divisor.name);
}

Reg min(const Reg& a, const Reg& b) { return select(a < b, a, b); }
Reg max(const Reg& a, const Reg& b) { return select(b < a, a, b); }

}  // namespace tilefold::cpu
