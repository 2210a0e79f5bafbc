#include "backend/ascend/sim/tensor_unit.h"

#include "scalar/promotion.h"

namespace tilefold::ascend {
namespace {

using ascend_sim::Lanes;
using ascend_sim::Operation;
using ascend_sim::Register;

constexpr int kByteBits = 8;
constexpr int kOffsetBytes = sizeof(uint32_t);
constexpr uint8_t kAllBits = 0xFF;

int size_of(ascend_sim::Type type) { return static_cast<int>(bytes_of(lanes::dtype_of(type))); }

/// These calls may add each repeat onto one second source, which is also their target.
bool accumulates(Operation operation, const ascend_sim::TensorCall& call) {
  const bool may = operation == Operation::Add || operation == Operation::Sub || operation == Operation::Mul ||
                   operation == Operation::Max || operation == Operation::Min;
  return may && call.second.address == call.target.address &&
         (call.second.repeat_stride == 0 || call.target.repeat_stride == 0);
}

/// The registers of one repeat.
struct Repeat {
  Lanes lanes(const ascend_sim::TensorCall& call) {
    return {call.type,
            &target,
            call.first.address != nullptr ? &first : nullptr,
            call.second.address != nullptr ? &second : nullptr,
            nullptr,
            call.scalar};
  }

  Register target;
  Register first;
  Register second;
};

}  // namespace

TensorWalk TensorUnit::begin(const Call& call, int lane_bytes, int64_t max_stride) {
  tick_ = pipes_.issue(Pipe::V);
  TensorWalk walk(call, lane_bytes, max_stride, local_, tick_);
  ++counters_.vector_functions;
  counters_.vector_operations += walk.repeats();
  return walk;
}

void TensorUnit::compute(Operation operation, const Call& call) {
  const bool is_logic = operation == Operation::And || operation == Operation::Or || operation == Operation::Not;
  if (is_logic && call.repeats.form == ascend_sim::Repeats::Form::Count) return on_bits(operation, call);
  const int size = size_of(call.type);
  Repeat x;
  for (TensorWalk walk = begin(call, size); walk.next();) {
    if (call.first.address != nullptr) x.first = walk.load(call.first, size);
    if (call.second.address != nullptr) x.second = walk.load(call.second, size, accumulates(operation, call));
    if (operation == Operation::MulAddDst || operation == Operation::MulDstAdd) x.target = walk.load(call.target, size);
    lanes::compute(operation, x.lanes(call));
    walk.store(x.target, size);
  }
}

uint8_t TensorUnit::doubts_at(int64_t offset) const {
  const Poison poison = *local_.peek(offset).poison;
  if (poison == Poison::SomeBits && offset < std::ssize(doubts_)) return doubts_[offset];
  return poison == Poison::None ? 0 : kAllBits;
}

void TensorUnit::set_bits(int64_t offset, uint8_t bits, uint8_t doubts) {
  const Cells cell = local_.peek(offset);
  *cell.bytes = bits;
  *cell.poison = doubts == 0 ? Poison::None : Poison::SomeBits;
  if (doubts == 0) return;
  doubts_.resize(local_.capacity(), kAllBits);
  doubts_[offset] = doubts;
}

void TensorUnit::on_bits(Operation operation, const Call& call) {
  const int64_t bytes = call.repeats.count * size_of(call.type);
  const TensorWalk walk = begin(call, size_of(call.type));
  const int64_t target = walk.locate(call.target.address, 0, bytes);
  const int64_t first = walk.locate(call.first.address, 0, bytes);
  const int64_t second = operation == Operation::Not ? first : walk.locate(call.second.address, 0, bytes);
  for (const int64_t source : {first, second}) {
    expect(source == target || std::abs(source - target) >= bytes, "{}'s operands overlap", call.name);
    local_.read(source, bytes, tick_);
  }
  local_.write(target, bytes, tick_);
  for (int64_t i = 0; i < bytes; ++i) {
    const uint8_t a = *local_.peek(first + i).bytes;
    const uint8_t b = *local_.peek(second + i).bytes;
    const uint8_t either = operation == Operation::Or ? a | b : ~a;
    set_bits(target + i, operation == Operation::And ? a & b : either, doubts_at(first + i) | doubts_at(second + i));
  }
}

void TensorUnit::compare(ascend_sim::Comparison comparison, const Call& call) {
  const int size = size_of(call.type);
  expect(call.repeats.count * size % kVectorBytes == 0,
         "{} takes whole repeats, and would leave out the last {} elements", call.name,
         call.repeats.count % (kVectorBytes / size));
  Repeat x;
  for (TensorWalk walk = begin(call, size); walk.next();) {
    x.first = walk.load_whole(call.first, pipes_);
    if (call.second.address != nullptr) x.second = walk.load_whole(call.second, pipes_);
    lanes::compare(comparison, x.lanes(call));
    const int bytes = walk.lane_count() / kByteBits;
    const int64_t offset = walk.locate(call.target.address, walk.repeat() * bytes, bytes);
    local_.write(offset, bytes, tick_);
    for (int byte = 0; byte < bytes; ++byte) {
      uint8_t bits = 0;
      uint8_t doubts = 0;
      for (int bit = 0; bit < kByteBits; ++bit) {
        const lanes::Lane flag = lanes::lane_at(x.target, (byte * kByteBits + bit) * size, size);
        bits |= flag.bits << bit;
        doubts |= static_cast<int>(flag.poison != Poison::None) << bit;
      }
      set_bits(offset + byte, bits, doubts);
    }
  }
}

void TensorUnit::select(const Call& call, const uint8_t* bits) {
  const int size = size_of(call.type);
  expect(bits != call.target.address, "Select's operands overlap: it writes over its mask");
  Repeat x;
  for (TensorWalk walk = begin(call, size); walk.next();) {
    x.first = walk.load(call.first, size);
    if (call.second.address != nullptr) x.second = walk.load(call.second, size);
    const int bytes = walk.lane_count() / kByteBits;
    const int64_t offset = walk.locate(bits, walk.repeat() * bytes, bytes);
    const Cells flags = local_.read(offset, bytes, tick_);
    const Lanes sources = x.lanes(call);
    for (int lane = 0; lane < walk.lane_count(); ++lane) {
      const bool is_set = (flags.bytes[lane / kByteBits] >> lane % kByteBits & 1) != 0;
      lanes::Lane chosen = lanes::operand_at(is_set ? sources.first : sources.second, sources, lane * size, size);
      if ((doubts_at(offset + lane / kByteBits) >> lane % kByteBits & 1) != 0) chosen.poison = Poison::Local;
      lanes::set_lane(x.target, lane * size, size, chosen);
    }
    walk.store(x.target, size);
  }
}

void TensorUnit::cast(const Call& call, ascend_sim::Type to, ascend_sim::Round round) {
  const DType dtype = lanes::dtype_of(to);
  const bool saturates = !is_float(dtype) || (is_half(dtype) && !keeps_infinities_);
  Repeat x;
  Lanes all = x.lanes(call);
  all.type = to;
  all.round = round;
  for (TensorWalk walk = begin(call, std::max(size_of(to), size_of(call.type))); walk.next();) {
    x.first = walk.load(call.first, size_of(call.type));
    to == call.type ? lanes::compute(Operation::Truncate, all) : lanes::cast(all, call.type, 0, saturates);
    walk.store(x.target, size_of(to));
  }
}

void TensorUnit::reduce(ascend_sim::Reduction reduction, const Call& call) {
  const int size = size_of(call.type);
  Repeat x;
  Register mask;
  Lanes active = x.lanes(call);
  active.mask = &mask;
  lanes::make_mask(mask, size, static_cast<uint32_t>(call.repeats.count), 1);
  for (TensorWalk walk = begin(call, size, UINT16_MAX); call.repeats.count > 0 && walk.next();) {
    x.first = walk.load(call.first, size);
    lanes::reduce(reduction, active, kVectorBytes);
    const int64_t offset =
        walk.locate(call.target.address, walk.repeat() * call.target.repeat_stride * size, size, size);
    local_.write(offset, size, tick_).copy_from({x.target.bytes, x.target.poison}, size);
  }
}

void TensorUnit::spread(const Call& call) {
  const int size = size_of(call.type);
  const int64_t bytes = int64_t{kVectorBytes / kBlockBytes} * size;
  expect(call.first.address != call.target.address, "Brcb's operands overlap: it does not work in place");
  Register blocks;
  for (TensorWalk walk = begin(call, size, UINT16_MAX); walk.next();) {
    const Cells values = local_.read(walk.locate(call.first.address, walk.repeat() * bytes, bytes), bytes, tick_);
    for (int64_t byte = 0; byte < kVectorBytes; byte += size)
      (Cells{blocks.bytes, blocks.poison} + byte).copy_from(values + byte / kBlockBytes * size, size);
    walk.store(blocks, size);
  }
}

void TensorUnit::gather(const Call& call, int64_t base) {
  const int size = size_of(call.type);
  expect(call.first.address != call.target.address, "Gather's operands overlap: it does not work in place");
  Register values;
  for (TensorWalk walk = begin(call, kOffsetBytes); walk.next();) {
    const Register offsets = walk.load(call.second, kOffsetBytes);
    for (int lane = 0; lane < walk.lane_count() && walk.is_active(lane); ++lane) {
      const lanes::Lane offset = lanes::lane_at(offsets, lane * kOffsetBytes, kOffsetBytes);
      const int64_t skipped = base + static_cast<int64_t>(offset.bits);
      expect(offset.poison == Poison::None, "Gather has an offset that is garbage");
      expect(skipped % size == 0, "Gather has the offset {}, which is not aligned to its elements", skipped);
      const int64_t place = walk.locate(call.first.address, skipped, size);
      const Tick writer = local_.writer_of(place);
      expect(writer.pipe != tick_.pipe || writer.number != tick_.number, "Gather's operands overlap");
      (Cells{values.bytes, values.poison} + int64_t{lane} * kOffsetBytes)
          .copy_from(local_.read(place, size, tick_), size);
    }
    walk.store(values, size);
  }
}

int64_t TensorUnit::alternate(const Call& call, int first) {
  const int64_t size = size_of(call.type);
  const int64_t count = (call.repeats.count + 1 - first) / 2;
  const TensorWalk walk = begin(call, static_cast<int>(size));
  const int64_t source = walk.locate(call.first.address, 0, call.repeats.count * size);
  const int64_t target = walk.locate(call.target.address, 0, count * size);
  expect(target >= source + call.repeats.count * size || source >= target + count * size,
         "GatherMask's operands overlap");
  const Cells from = local_.read(source, call.repeats.count * size, tick_);
  const Cells to = local_.write(target, count * size, tick_);
  for (int64_t i = 0; i < count; ++i) (to + i * size).copy_from(from + (2 * i + first) * size, size);
  return count;
}

void TensorUnit::count_up(const Call& call) {
  const DType dtype = lanes::dtype_of(call.type);
  Repeat x;
  for (TensorWalk walk = begin(call, size_of(call.type)); walk.next();) {
    for (int lane = 0; lane < walk.lane_count(); ++lane) {
      const auto step = static_cast<double>(walk.repeat() * walk.lane_count() + lane);
      lanes::set_lane(x.target, lane * size_of(call.type), size_of(call.type),
                      {Number::from_double(dtype, Number{dtype, call.scalar}.as_double() + step).bits});
    }
    walk.store(x.target, size_of(call.type));
  }
}

}  // namespace tilefold::ascend
