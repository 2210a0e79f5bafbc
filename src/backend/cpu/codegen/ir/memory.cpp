#include "backend/cpu/codegen/ir/memory.h"

#include <algorithm>

#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kMinPageBytes = 4096;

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

Reg gathered(const Reg& addresses, DType dtype, const std::optional<Reg>& mask) {
  IrWriter& out = *addresses.writer;
  const int64_t width = addresses.width;
  const std::string pointers = fmt::format("<{} x ptr>", width);
  const Reg lanes = mask ? *mask : out.splat(out.constant({DType::Bool, 1}), width);
  const Reg zeros{&out, dtype, width, "zeroinitializer"};
  return out.emit(dtype, width, "{}",
                  out.call(zeros.type(), fmt::format("llvm.masked.gather.{}.v{}p0", zeros.mangled_type(), width),
                           {pointers + ' ' + out.define(fmt::format("inttoptr {} to {}", addresses.typed(), pointers)),
                            "i32 1", lanes.typed(), zeros.typed()}));
}

}  // namespace

Reg emit_clamped_load(const Reg& address, const Reg& lowest, const Reg& highest, DType dtype) {
  IrWriter& out = *address.writer;
  if (lowest.width > 1 || highest.width > 1) {
    const Regs bounds = emit_lane_of({lowest, highest}, out.integer(0));
    return emit_clamped_load(address, bounds[0], bounds[1], dtype);
  }
  const int64_t width = address.width;
  const DType stored = in_memory(dtype);
  const auto one_by_one = [&](const Reg& addresses) {
    // As unsigned, an offset below the array is beyond its end, so one comparison does.
    const Reg offsets = addresses - lowest;
    const Reg last = out.splat(highest - lowest, width);
    const Reg is_inside = out.emit(DType::Bool, width, "icmp ule {}, {}", offsets.typed(), last.name);
    const Reg clamped = emit_select(is_inside, addresses, out.splat(lowest, width));
    return Regs{width == 1 ? plain_load(clamped, stored, 1) : gathered(clamped, stored, {})};
  };
  const std::optional<Reg> spacing = address.progression ? address.progression->step : std::nullopt;
  if (!spacing) return from_memory(one_by_one(address)[0], dtype);

  // A row of a table, as in `table[labels]`, is loaded as one vector.
  const Reg& first = address.progression->first;
  const Reg& step = *spacing;
  const Reg is_dense = out.emit(DType::Bool, 1, "icmp eq {}, {}", step.typed(), bytes_of(dtype));
  const Reg margin = min(first - lowest, highest - first + (1 - width) * bytes_of(dtype));
  const Reg is_whole = out.emit(DType::Bool, 1, "and {}, {}", is_dense.typed(), (out.integer(-1) < margin).name);
  return from_memory(out.choose(
                         is_whole, [&] { return Regs{plain_load(first, stored, width)}; },
                         [&] { return one_by_one(out.progression(first, step, width)); })[0],
                     dtype);
}

Reg emit_lane_count(const Reg& count, int64_t width) {
  Reg clamped = max(min(count, count.writer->integer(width)), count.writer->integer(0));
  clamped.is_lane_count = true;
  return clamped;
}

Reg emit_lane_mask(const Reg& count, int64_t width, int64_t item_bytes) {
  const DType dtype = integer_dtype(true, item_bytes);
  const Reg clamped = count.is_lane_count ? count : emit_lane_count(count, width);
  return count.writer->sequence(dtype, progression(width)) < emit_conversion("trunc", clamped, dtype);
}

Regs emit_first_lanes(const Reg& count, Regs first, const Regs& others) {
  for (size_t i = 0; i < first.size(); ++i)
    first[i] = emit_select(emit_lane_mask(count, first[i].width, bytes_of(first[i].dtype)), first[i], others[i]);
  return first;
}

Regs emit_integers_load(const Reg& address, int64_t count) {
  Regs fields;
  for (int64_t field = 0; field < count; ++field)
    fields.push_back(plain_load(address + field * bytes_of(DType::Int64), DType::Int64, 1));
  return fields;
}

Regs emit_cursor_load(const Reg& address, int64_t operands) {
  return emit_integers_load(address, Cursor::Addresses + operands);
}

void emit_prefetch(const Reg& address, int64_t bytes) {
  IrWriter& out = *address.writer;
  for (int64_t at = 0; at < bytes; at += kCacheLineBytes)
    out.statement(out.call("void", "llvm.prefetch.p0", {out.pointer(address + at), "i32 0", "i32 2", "i32 1"}));
}

Regs advanced(Regs cursor, const Regs& step, const Reg& times) {
  for (size_t field = 0; field < cursor.size(); ++field) cursor[field] = cursor[field] + step[field] * times;
  return cursor;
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

Reg OperandMemory::in_memory_order(const Reg& vector) const {
  return access_.step == -1 ? out_.shuffle(vector, vector, progression(width_, width_ - 1, -1)) : vector;
}

Reg OperandMemory::load(const Reg& address, const LaneCount& count) const {
  if (!operand_.is_index()) return decoded(load_stored(address, count));
  return access_.step == 0 ? address : out_.progression(address, lane_stride_, width_);
}

Reg OperandMemory::load_stored(const Reg& address, const LaneCount& count) const {
  if (access_.step == 0) return plain_load(address, stored_, 1);
  const bool is_maskable = access_.step ? can_mask() : target_.has_gather && item_bytes_ >= 4;
  if (count && !is_maskable) {
    const auto load_whole = [&] {
      Regs whole = {load_stored(address, {})};
      // Arithmetic on whatever follows the array could raise the processor's flags, and so start a rescue.
      if (!access_.step || item_bytes_ < 4 || !is_float(operand_.dtype)) return whole;
      return emit_first_lanes(*count, whole, {Reg{&out_, stored_, width_, "zeroinitializer"}});
    };
    return out_.choose(may_load_whole(address, *count), load_whole,
                       [&] { return Regs{load_one_by_one(address, *count)}; })[0];
  }
  return access_.step ? load_stepped(address, count) : gather(address, count);
}

/// Memory is readable a page at a time, so a vector that stays within its first lane's page needs no mask.
Reg OperandMemory::may_load_whole(const Reg& address, const Reg& count) const {
  if (!access_.step) return is_full(count);
  const auto stays_in_page = [&] {
    const Reg offset = out_.emit(DType::Int64, 1, "and {}, {}", lowest_address(address).typed(), kMinPageBytes - 1);
    const Reg fits = offset + spanned_bytes() < out_.integer(kMinPageBytes + 1);
    return Regs{out_.emit(DType::Bool, 1, "and {}, {}", fits.typed(), (out_.integer(0) < count).name)};
  };
  return out_.choose(is_full(count), [&] { return Regs{out_.constant({DType::Bool, 1})}; }, stays_in_page)[0];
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
    const std::optional<Reg> mask = count ? std::optional(in_memory_order(mask_of(*count))) : std::nullopt;
    return in_memory_order(load_dense(lowest_address(address), mask));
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
  return emit_picked(vectors, wanted);
}

Reg OperandMemory::gather(const Reg& address, const LaneCount& count) const {
  if (width_ > kMaxUnrolledLanes && !count) return load_one_by_one(address, out_.integer(width_));
  const Reg addresses = out_.progression(address, lane_stride_, width_);
  return gathered(addresses, stored_,
                  count ? std::optional(emit_lane_mask(*count, width_, item_bytes_)) : std::nullopt);
}

void OperandMemory::copy_lanes(const Reg& from, const Reg& from_stride, const Reg& to, const Reg& to_stride,
                               const Reg& count) const {
  out_.for_each(rolled(min(count, out_.integer(width_))), [&](const Reg& lane) {
    plain_store(to + lane * to_stride, plain_load(from + lane * from_stride, stored_, 1));
  });
}

Reg OperandMemory::load_one_by_one(const Reg& address, const Reg& count) const {
  const Reg buffer = out_.stack_buffer(vector_bytes());
  plain_store(buffer, {&out_, stored_, width_, "zeroinitializer"});
  copy_lanes(address, lane_stride_, buffer, out_.integer(item_bytes_), count);
  return plain_load(buffer, stored_, width_);
}

Regs OperandMemory::load_interleaved(const Reg& address, const Reg& count) const {
  const int64_t run = access_.step.value_or(1);
  const OperandMemory dense = as_dense();
  const auto load_all = [&](bool is_partial) {
    Regs vectors;
    for (int64_t first = 0; first < run * width_; first += width_) {
      const LaneCount elements = is_partial ? LaneCount(count * run + -first) : std::nullopt;
      vectors.push_back(dense.load_stored(address + first * item_bytes_, elements));
    }
    return vectors;
  };
  const auto load_partial = [&] { return load_all(true); };
  // AVX2 takes two slow shuffles to pick lanes from two registers, but loads a piece into either half of one for free.
  const int64_t piece = kPieceBytes / item_bytes_;
  const auto load_in_pieces = [&] {
    Regs rows;
    for (int64_t lane = 0; lane < width_; ++lane) rows.push_back(address + lane * run * item_bytes_);
    const OperandMemory pieces(target_, operand_, {.piece = piece}, lane_stride_, width_);
    Regs vectors;
    for (int64_t first = 0; first < run; first += piece)
      vectors = concat(vectors, pieces.load_pieces(rows, out_.integer(first * item_bytes_)));
    return vectors;
  };
  Regs vectors = target_.vector_bytes == 32 && run % piece == 0 && width_ >= piece
                     ? out_.choose(is_full(count), load_in_pieces, [&] { return emit_deinterleaved(load_partial()); })
                     : emit_deinterleaved(out_.choose(is_full(count), [&] { return load_all(false); }, load_partial));
  for (Reg& vector : vectors) vector = decoded(vector);
  return vectors;
}

Regs OperandMemory::load_pieces(const Regs& rows, const Reg& offset) const {
  const int64_t piece = access_.piece;
  Regs vectors;
  for (int64_t i = 0; i < piece; ++i) {
    Regs pieces;
    for (int64_t row = i; row < width_; row += piece) pieces.push_back(plain_load(rows[row] + offset, stored_, piece));
    vectors.push_back(emit_joined(pieces));
  }
  return emit_transposed(vectors);
}

void OperandMemory::copy_transposed(const Regs& rows, const Reg& first, const Reg& buffer) const {
  Reg address = buffer + first * vector_bytes();
  for (const Reg& vector : load_pieces(rows, first * item_bytes_)) {
    plain_store(address, vector);
    address = address + vector_bytes();
  }
}

Regs OperandMemory::load_transposed(const Regs& rows) const {
  Regs vectors = load_pieces(rows, out_.integer(0));
  for (Reg& vector : vectors) vector = decoded(vector);
  return vectors;
}

void OperandMemory::store_interleaved(const Reg& address, const Regs& values, const Reg& count,
                                      const Reg& wants_streaming) const {
  const OperandMemory dense = as_dense();
  const Regs vectors = emit_interleaved(values);
  const Reg streams = dense.can_stream(address, wants_streaming);
  const auto store_all = [&](bool is_partial) {
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if (is_partial) {
        dense.store(address + i * vector_bytes(), vectors[i], count * std::ssize(vectors) + -i * width_);
      } else {
        dense.store_or_stream(address + i * vector_bytes(), vectors[i], streams);
      }
    }
    return Regs();
  };
  out_.choose(is_full(count), [&] { return store_all(false); }, [&] { return store_all(true); });
}

void OperandMemory::store_transposed(const Regs& rows, const Regs& values) const {
  const int64_t piece = access_.piece;
  Regs vectors;
  for (const Reg& value : values) vectors.push_back(encoded(value));
  vectors = emit_transposed(vectors);
  for (int64_t row = width_; row-- > 0;) {
    const Reg& vector = vectors[row % piece];
    plain_store(rows[row], out_.shuffle(vector, vector, progression(piece, row / piece * piece)));
  }
}

/// Stores a partial vector with one store for each bit that is set in the count. AVX2's masked store is slower than
/// that on Zen 3, and bytes have none.
void OperandMemory::store_in_halves(const Reg& address, const Reg& stored, const Reg& count) const {
  const Reg buffer = out_.stack_buffer(vector_bytes());
  plain_store(buffer, stored);
  const Reg lanes = max(count, out_.integer(0));
  for (int64_t half = width_ / 2; half > 0; half /= 2) {
    const auto bits = [&](int64_t mask) { return out_.emit(DType::Int64, 1, "and {}, {}", lanes.typed(), mask); };
    out_.when(out_.integer(0) < bits(half), [&] {
      const Reg offset = bits(-2 * half) * item_bytes_;
      plain_store(address + offset, plain_load(buffer + offset, stored_, half));
    });
  }
}

void OperandMemory::store(const Reg& address, const Reg& value, const LaneCount& count) const {
  const Reg stored = encoded(value);
  const Reg lanes = count.value_or(out_.integer(width_));
  const auto store_part = [&] {
    if (access_.step == 1 && target_.min_masked_bytes > 1) {
      store_in_halves(address, stored, lanes);
    } else if (is_dense() && can_mask()) {
      out_.statement(out_.call("void", fmt::format("llvm.masked.store.{}.p0", stored.mangled_type()),
                               {in_memory_order(stored).typed(), out_.pointer(lowest_address(address)), "i32 1",
                                in_memory_order(emit_lane_mask(lanes, width_, item_bytes_)).typed()}));
    } else {
      const Reg buffer = out_.stack_buffer(vector_bytes());
      plain_store(buffer, stored);
      copy_lanes(buffer, out_.integer(item_bytes_), address, lane_stride_, lanes);
    }
    return Regs();
  };
  const auto store_whole = [&] {
    plain_store(lowest_address(address), in_memory_order(stored));
    return Regs();
  };
  out_.choose(is_dense() ? is_full(lanes) : out_.integer(0), store_whole, store_part);
}

Reg OperandMemory::can_stream(const Reg& address, const Reg& is_wanted) const {
  if (!is_dense() || vector_bytes() < 16) return out_.integer(0);
  const Reg is_aligned = out_.emit(DType::Int64, 1, "and {}, {}", lowest_address(address).typed(),
                                   std::min(vector_bytes(), kCacheLineBytes) - 1) < out_.integer(1);
  return out_.emit(DType::Bool, 1, "and {}, {}", is_aligned.typed(), is_wanted.name);
}

void OperandMemory::store_or_stream(const Reg& address, const Reg& value, const Reg& streams) const {
  const auto stream = [&] {
    out_.statement(fmt::format("store {}, {}, align {}, !nontemporal !{{i32 1}}",
                               in_memory_order(encoded(value)).typed(), out_.pointer(lowest_address(address)),
                               std::min(vector_bytes(), kCacheLineBytes)));
    return Regs();
  };
  out_.choose(streams, stream, [&] {
    store(address, value, {});
    return Regs();
  });
}

StateMemory::StateMemory(const std::vector<DType>& dtypes, const Reg& states, const Reg& capacity, int64_t width)
    : dtypes_(dtypes), width_(width) {
  int64_t bytes_before = 0;
  for (const DType dtype : dtypes) {
    arrays_.push_back(bytes_before == 0 ? states : states + capacity * bytes_before);
    bytes_before += bytes_of(dtype);
  }
}

StateMemory StateMemory::on_stack(IrWriter& out, const std::vector<DType>& dtypes, int64_t capacity, int64_t width) {
  int64_t entry_bytes = 0;
  for (const DType dtype : dtypes) entry_bytes += bytes_of(dtype);
  return {dtypes, out.stack_buffer(capacity * entry_bytes), out.integer(capacity), width};
}

StateMemory StateMemory::with_width(int64_t width) const {
  StateMemory same = *this;
  same.width_ = width;
  return same;
}

StateMemory StateMemory::from(const Reg& entry) const {
  StateMemory later = *this;
  for (size_t i = 0; i < dtypes_.size(); ++i) later.arrays_[i] = arrays_[i] + entry * bytes_of(dtypes_[i]);
  return later;
}

void StateMemory::prefetch(const Reg& entry) const {
  const Regs addresses = from(entry).arrays_;
  for (size_t i = 0; i < dtypes_.size(); ++i) emit_prefetch(addresses[i], width_ * bytes_of(dtypes_[i]));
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
    plain_store(arrays_[i] + entry * bytes_of(dtypes_[i]),
                to_memory(entry.writer->splat(state[i], width_), in_memory(dtypes_[i])));
  }
}

}  // namespace tilefold::cpu
