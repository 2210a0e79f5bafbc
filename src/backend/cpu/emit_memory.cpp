#include "backend/cpu/emit_memory.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/emit_scalar.h"

namespace tilefold::cpu {
namespace {

/// Beyond this many lanes a loop is less code than one load per lane.
constexpr int64_t kMostUnrolledLanes = 16;

/// first, first + step, ...
std::vector<int64_t> progression(int64_t count, int64_t first = 0, int64_t step = 1) {
  std::vector<int64_t> values;
  for (int64_t i = 0; i < count; ++i) values.push_back(first + i * step);
  return values;
}

Reg plain_load(const Reg& address, DType dtype, int64_t width) {
  IrWriter& out = *address.writer;
  return out.emit(dtype, width, "load {}, {}, align 1", Reg{&out, dtype, width}.type(), out.pointer(address));
}

void plain_store(const Reg& address, const Reg& value) {
  address.writer->statement(fmt::format("store {}, {}, align 1", value.typed(), address.writer->pointer(address)));
}

/// A bool takes a byte in memory and a bit in a register.
DType in_memory(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

Reg from_memory(const Reg& stored, DType dtype) {
  if (dtype != DType::Bool) return emit_conversion("bitcast", stored, dtype);
  return stored.writer->emit(dtype, stored.width, "icmp ne {}, zeroinitializer", stored.typed());
}

Reg to_memory(const Reg& value, DType stored) {
  return emit_conversion(value.dtype == DType::Bool ? "zext" : "bitcast", value, stored);
}

Reg reversed_bytes(const Reg& bits) {
  const std::string call = bits.writer->call(bits.type(), "llvm.bswap." + bits.mangled_type(), {bits.typed()});
  return bits.writer->emit(bits.dtype, bits.width, "{}", call);
}

/// Lane i of the result is lane `wanted[i]` of the vectors laid end to end.
Reg pick(const Regs& vectors, const std::vector<int64_t>& wanted) {
  const int64_t width = vectors[0].width;
  Reg picked = vectors[0];
  std::vector<int64_t> lanes(width, -1);
  for (int64_t source = 0; source < std::ssize(vectors); ++source) {
    for (int64_t i = 0; i < width; ++i) {
      if (wanted[i] / width == source) lanes[i] = wanted[i] % width + (source == 0 ? 0 : width);
    }
    if (source == 0) continue;
    picked = picked.writer->shuffle(picked, vectors[source], lanes);
    for (int64_t i = 0; i < width; ++i) lanes[i] = lanes[i] < 0 ? -1 : i;
  }
  return picked;
}

/// Of n vectors laid end to end, gives n vectors of which the kth has elements k, k + n, k + 2n, ...
Regs deal(const Regs& vectors) {
  const int64_t count = std::ssize(vectors);
  Regs hands(count);
  if (count % 2 == 1) {
    for (int64_t k = 0; k < count; ++k) hands[k] = pick(vectors, progression(vectors[0].width, k, count));
    return hands;
  }
  for (const int64_t parity : {0, 1}) {
    Regs half;
    for (int64_t i = 0; i < count; i += 2) half.push_back(emit_every_other(vectors[i], vectors[i + 1], parity));
    half = deal(half);
    for (int64_t k = 0; k < count / 2; ++k) hands[2 * k + parity] = half[k];
  }
  return hands;
}

}  // namespace

Reg emit_lane_mask(const Reg& count, int64_t width, int64_t item_bytes) {
  IrWriter& out = *count.writer;
  const DType dtype = integer_dtype(true, item_bytes);
  const Reg clamped = max(min(count, out.integer(width)), out.integer(0));
  return out.sequence(dtype, progression(width)) < emit_conversion("trunc", clamped, dtype);
}

Regs emit_cursor_load(const Reg& address, int64_t operands) {
  Regs fields;
  for (int64_t field = 0; field < Cursor::Addresses + operands; ++field) {
    fields.push_back(plain_load(address + field * bytes_of(DType::Int64), DType::Int64, 1));
  }
  return fields;
}

Reg emit_every_other(const Reg& a, const Reg& b, int64_t parity) {
  return a.writer->shuffle(a, b, progression(a.width, parity, 2));
}

OperandMemory::OperandMemory(const Target& target, const Operand& operand, const Access& access, const Reg& lane_stride,
                             int64_t width)
    : out_(*lane_stride.writer),
      target_(target),
      operand_(operand),
      access_(access),
      item_bytes_(bytes_of(operand.dtype)),
      stored_(operand.byte_swapped ? integer_dtype(false, item_bytes_) : in_memory(operand.dtype)),
      width_(width),
      lane_stride_(access.step ? out_.integer(*access.step * item_bytes_) : lane_stride) {}

Reg OperandMemory::decoded(const Reg& stored) const {
  return from_memory(operand_.byte_swapped && item_bytes_ > 1 ? reversed_bytes(stored) : stored, operand_.dtype);
}

Reg OperandMemory::encoded(const Reg& value) const {
  const Reg stored = to_memory(value, stored_);
  return operand_.byte_swapped && item_bytes_ > 1 ? reversed_bytes(stored) : stored;
}

Reg OperandMemory::load(const Reg& address, const LaneCount& count) const {
  return decoded(load_stored(address, count));
}

Reg OperandMemory::load_stored(const Reg& address, const LaneCount& count) const {
  if (access_.step == 0) return plain_load(address, stored_, 1);
  const bool is_maskable = can_mask() && (access_.step || target_.has_gather) && (access_.step || item_bytes_ >= 4);
  if (count && !is_maskable) {
    return out_.choose(
        is_full(*count), [&] { return Regs{load_stored(address, {})}; },
        [&] { return Regs{load_one_by_one(address, *count)}; })[0];
  }
  return access_.step ? load_stepped(address, count) : gather(address, count);
}

Reg OperandMemory::load_dense(const Reg& address, const std::optional<Reg>& mask) const {
  if (!mask) return plain_load(address, stored_, width_);
  const Reg zeros{&out_, stored_, width_, "zeroinitializer"};
  return out_.emit(stored_, width_, "{}",
                   out_.call(zeros.type(), fmt::format("llvm.masked.load.{}.p0", zeros.mangled_type()),
                             {out_.pointer(address), "i32 1", mask->typed(), zeros.typed()}));
}

Reg OperandMemory::load_stepped(const Reg& address, const LaneCount& count) const {
  const int64_t step = access_.step.value_or(1);
  const auto mask_of = [&](const Reg& elements) { return emit_lane_mask(elements, width_, item_bytes_); };
  if (step == -1) {
    const auto reversed = [&](const Reg& v) { return out_.shuffle(v, v, progression(width_, width_ - 1, -1)); };
    const std::optional<Reg> mask = count ? std::optional(reversed(mask_of(*count))) : std::nullopt;
    return reversed(load_dense(address + (1 - width_) * item_bytes_, mask));
  }
  // The last vector is moved back to end on the last element wanted, since memory may end there too.
  const int64_t last_offset = (width_ - 1) * (step - 1);
  Regs vectors;
  for (int64_t i = 0; i < step; ++i) {
    const int64_t offset = std::min(i * width_, last_offset);
    const std::optional<Reg> mask = count ? std::optional(mask_of(*count * step + (1 - step - offset))) : std::nullopt;
    vectors.push_back(load_dense(address + offset * item_bytes_, mask));
  }
  std::vector<int64_t> wanted = progression(width_, 0, step);
  for (int64_t& element : wanted) element += element >= last_offset ? step - 1 : 0;
  return pick(vectors, wanted);
}

Reg OperandMemory::gather(const Reg& address, const LaneCount& count) const {
  if (width_ > kMostUnrolledLanes && !count) return load_one_by_one(address, out_.integer(width_));
  const Reg addresses = out_.sequence(DType::Int64, progression(width_)) * lane_stride_ + address;
  const std::string pointers = fmt::format("<{} x ptr>", width_);
  const Reg mask = emit_lane_mask(count.value_or(out_.integer(width_)), width_, item_bytes_);
  const Reg zeros{&out_, stored_, width_, "zeroinitializer"};
  return out_.emit(
      stored_, width_, "{}",
      out_.call(zeros.type(), fmt::format("llvm.masked.gather.{}.v{}p0", zeros.mangled_type(), width_),
                {pointers + ' ' + out_.define(fmt::format("inttoptr {} to {}", addresses.typed(), pointers)), "i32 1",
                 count ? mask.typed() : out_.splat(out_.constant({DType::Bool, 1}), width_).typed(), zeros.typed()}));
}

void OperandMemory::copy_lanes(const Reg& from, const Reg& from_stride, const Reg& to, const Reg& to_stride,
                               const Reg& count) const {
  Reg rolled = min(count, out_.integer(width_));
  rolled.known.reset();
  out_.repeat(rolled, {}, [&](const Reg& lane, const Regs&) {
    plain_store(to + lane * to_stride, plain_load(from + lane * from_stride, stored_, 1));
    return Regs();
  });
}

Reg OperandMemory::load_one_by_one(const Reg& address, const Reg& count) const {
  const Reg buffer = out_.stack_buffer();
  plain_store(buffer, {&out_, stored_, width_, "zeroinitializer"});
  copy_lanes(address, lane_stride_, buffer, out_.integer(item_bytes_), count);
  return plain_load(buffer, stored_, width_);
}

Regs OperandMemory::load_interleaved(const Reg& address, const Reg& count) const {
  const int64_t run = access_.step.value_or(1);
  const OperandMemory dense(target_, operand_, {1}, lane_stride_, width_);
  const auto load_all = [&](bool is_partial) {
    Regs vectors;
    for (int64_t first = 0; first < run * width_; first += width_) {
      const LaneCount elements = is_partial ? LaneCount(count * run + -first) : std::nullopt;
      vectors.push_back(dense.load_stored(address + first * item_bytes_, elements));
    }
    return vectors;
  };
  Regs vectors = deal(out_.choose(is_full(count), [&] { return load_all(false); }, [&] { return load_all(true); }));
  for (Reg& vector : vectors) vector = decoded(vector);
  return vectors;
}

void OperandMemory::store(const Reg& address, const Reg& value, const LaneCount& count) const {
  const Reg stored = encoded(value);
  const Reg lanes = count.value_or(out_.integer(width_));
  const auto store_part = [&] {
    if (access_.step == 1 && can_mask()) {
      out_.statement(out_.call(
          "void", fmt::format("llvm.masked.store.{}.p0", stored.mangled_type()),
          {stored.typed(), out_.pointer(address), "i32 1", emit_lane_mask(lanes, width_, item_bytes_).typed()}));
    } else {
      plain_store(out_.stack_buffer(), stored);
      copy_lanes(out_.stack_buffer(), out_.integer(item_bytes_), address, lane_stride_, lanes);
    }
    return Regs();
  };
  const auto store_whole = [&] {
    plain_store(address, stored);
    return Regs();
  };
  out_.choose(access_.step == 1 ? is_full(lanes) : out_.integer(0), store_whole, store_part);
}

void OperandMemory::prefetch(const Reg& address) const {
  static const std::string level = getenv("TF_L") ? getenv("TF_L") : "3";
  out_.statement(out_.call("void", "llvm.prefetch.p0", {out_.pointer(address), "i32 0", "i32 " + level, "i32 1"}));
}

StateMemory::StateMemory(const std::vector<DType>& dtypes, const Reg& states, const Reg& capacity, int64_t width)
    : dtypes_(dtypes), width_(width) {
  int64_t bytes_before = 0;
  for (const DType dtype : dtypes) {
    arrays_.push_back(bytes_before == 0 ? states : states + capacity * bytes_before);
    bytes_before += bytes_of(dtype);
  }
}

Regs StateMemory::load(const Reg& entry) const {
  Regs state;
  for (size_t i = 0; i < dtypes_.size(); ++i) {
    const Reg address = arrays_[i] + entry * bytes_of(dtypes_[i]);
    state.push_back(from_memory(plain_load(address, in_memory(dtypes_[i]), width_), dtypes_[i]));
  }
  return state;
}

void StateMemory::store(const Reg& entry, const Regs& state) const {
  for (size_t i = 0; i < dtypes_.size(); ++i) {
    plain_store(arrays_[i] + entry * bytes_of(dtypes_[i]), to_memory(state[i], in_memory(dtypes_[i])));
  }
}

}  // namespace tilefold::cpu
