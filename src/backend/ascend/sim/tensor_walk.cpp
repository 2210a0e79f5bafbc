#include "backend/ascend/sim/tensor_walk.h"

#include "support/arithmetic.h"

namespace tilefold::ascend {
namespace {

using Form = ascend_sim::Repeats::Form;

constexpr int64_t kMaxRepeats = 255;

}  // namespace

TensorWalk::TensorWalk(const ascend_sim::TensorCall& call, int lane_bytes, int64_t max_stride, LocalMemory& memory,
                       Tick tick)
    : call_(call), lane_bytes_(lane_bytes), memory_(memory), tick_(tick) {
  const auto& [form, count, times, bits] = call.repeats;
  const auto check = [&](std::string_view what, int64_t value, int64_t least, int64_t most) {
    expect(value >= least && value <= most, "{} has {} of {}; expected {} to {}", call.name, what, value, least, most);
  };
  check("a count", count, 0, form == Form::Count ? INT32_MAX : lane_count());
  check("a repeatTime", times, 0, kMaxRepeats);
  for (const Strided* operand : {&call.target, &call.first, &call.second}) {
    check("a block stride", operand->block_stride, operand == &call.target ? 1 : 0,
          call.second.address != nullptr ? UINT8_MAX : UINT16_MAX);
    check("a repeat stride", operand->repeat_stride, 0, max_stride);
  }
  repeats_ = form == Form::Count ? ceil_div(count, lane_count()) : times;
  for (int lane = 0; lane < 2 * 64; ++lane) {
    active_[lane] = form == Form::MaskBits ? (bits[lane / 64] >> lane % 64 & 1U) != 0
                                           : lane < std::min<int64_t>(count, lane_count());
    expect(!active_[lane] || lane < lane_count(), "{}'s mask has more than its {} lanes", call.name, lane_count());
  }
}

bool TensorWalk::next() {
  sources_.clear();
  if (++repeat_ + 1 == repeats_ && call_.repeats.form == Form::Count)
    active_ = ~decltype(active_)() >> (active_.size() - (call_.repeats.count - repeat_ * lane_count()));
  return repeat_ < repeats_;
}

int64_t TensorWalk::locate(const void* start, int64_t skipped, int64_t bytes, int64_t alignment) const {
  const int64_t offset = memory_.offset_of(start, alignment, call_.name);
  const int64_t excess = skipped + bytes - memory_.room_at(offset);
  expect(excess <= 0, "{} runs {} bytes past the end of its buffer in the Unified Buffer", call_.name, excess);
  return offset + skipped;
}

TensorWalk::Blocks TensorWalk::blocks_of(const Strided& operand, int item_bytes) const {
  const int items = kBlockBytes / item_bytes;
  const int count = lane_count() / items;
  const int64_t first = repeat_ * (call_.repeats.form == Form::Count ? count : operand.repeat_stride);
  const auto lanes_of_block = ~decltype(active_)() >> (active_.size() - items);
  Blocks blocks;
  blocks.fill(kUnused);
  int64_t end = 0;
  for (int block = 0; block < count; ++block) {
    if ((active_ >> static_cast<size_t>(block) * items & lanes_of_block).none()) continue;
    blocks[block] = (first + block * operand.block_stride) * kBlockBytes;
    end = blocks[block] + kBlockBytes;
  }
  const int64_t start = locate(operand.address, 0, end);
  for (int64_t& offset : blocks) offset += offset == kUnused ? 0 : start;
  return blocks;
}

TensorWalk::Register TensorWalk::load(const Strided& source, int item_bytes, bool accumulates) {
  const Blocks& blocks = sources_.emplace_back(blocks_of(source, item_bytes), item_bytes).first;
  Register dense;
  for (int block = 0; block < kBlocks; ++block) {
    if (blocks[block] == kUnused) continue;
    const Tick writer = memory_.writer_of(blocks[block]);
    expect(accumulates || writer.pipe != tick_.pipe || writer.number != tick_.number,
           "{}'s operands overlap: its repeat {} reads what an earlier one has written", call_.name, repeat_);
    (Cells{dense.bytes, dense.poison} + int64_t{block} * kBlockBytes)
        .copy_from(memory_.read(blocks[block], kBlockBytes, tick_), kBlockBytes);
  }
  if (item_bytes == lane_bytes_) return dense;
  Register spaced;
  for (int lane = 0; lane < lane_count(); ++lane)
    lanes::set_lane(spaced, lane * lane_bytes_, lane_bytes_, lanes::lane_at(dense, lane * item_bytes, item_bytes));
  return spaced;
}

TensorWalk::Register TensorWalk::load_whole(const Strided& source, const Pipes& pipes) {
  if (repeat_ + 1 < repeats_) return load(source, lane_bytes_);
  const int64_t first = locate(source.address, repeat_ * kVectorBytes, kBlockBytes);
  Register values;
  std::ranges::fill(values.poison, Poison::Beyond);
  const Cells cells{values.bytes, values.poison};
  cells.copy_from(memory_.read(first, kBlockBytes, tick_), kBlockBytes);
  for (int64_t byte = kBlockBytes; byte < std::min<int64_t>(kVectorBytes, memory_.room_at(first));
       byte += kBlockBytes) {
    if (pipes.is_ordered(memory_.writer_of(first + byte), tick_))
      (cells + byte).copy_from(memory_.peek(first + byte), kBlockBytes);
  }
  return values;
}

void TensorWalk::store(const Register& values, int item_bytes) {
  const Blocks blocks = blocks_of(call_.target, item_bytes);
  const int items = kBlockBytes / item_bytes;
  for (int block = 0; block < kBlocks; ++block) {
    if (blocks[block] == kUnused) continue;
    for (const auto& [read, size] : sources_) {
      const int64_t clashes = std::ranges::count(read, blocks[block]);
      expect(clashes == 0 || (clashes == 1 && read[block] == blocks[block] && size == item_bytes),
             "{}'s operands overlap: within a repeat, they must coincide or lie apart", call_.name);
    }
    const Cells cells = memory_.write(blocks[block], kBlockBytes, tick_);
    lanes::with_width(item_bytes, [&](auto bytes) {
      for (int item = 0, lane = block * items; item < items; ++item, ++lane) {
        if (!active_[lane]) continue;
        std::memcpy(cells.bytes + item * bytes, values.bytes + lane * lane_bytes_, bytes);
        std::memcpy(cells.poison + item * bytes, values.poison + lane * lane_bytes_, bytes);
      }
    });
  }
}

}  // namespace tilefold::ascend
