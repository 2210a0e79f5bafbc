#include "backend/ascend/sim/local_memory.h"

#include <algorithm>
#include <cstring>

#include "support/arithmetic.h"

namespace tilefold::ascend {
namespace {

constexpr size_t kMaxBuffers = 64;

}  // namespace

void Cells::copy_from(Cells source, int64_t count) const {
  std::memcpy(bytes, source.bytes, count);
  std::memcpy(poison, source.poison, count);
}

LocalMemory::LocalMemory(std::string_view name, int64_t capacity, const Pipes& pipes, int64_t reserved)
    : name_(name),
      pipes_(pipes),
      capacity_(capacity),
      reserved_(reserved),
      bytes_(new uint8_t[capacity]),
      poison_(new Poison[capacity]) {}

uint8_t* LocalMemory::allocate(int64_t bytes) {
  const int64_t start = buffer_ends_.empty() ? 0 : buffer_ends_.back();
  const int64_t end = start + ceil_align(bytes, kBlockBytes);
  expect(bytes > 0, "a buffer has no bytes");
  expect(end <= capacity_, "the buffers take {} bytes, and {} has {}", end, name_, capacity_);
  expect(end <= capacity_ - reserved_,
         "the buffers take {} bytes, and so reach into the last {} of {}, which are reserved", end, reserved_, name_);
  expect(buffer_ends_.size() < kMaxBuffers, "there are more than {} buffers", kMaxBuffers);
  buffer_ends_.push_back(end);
  clear(start, end);
  return &bytes_[start];
}

uint8_t* LocalMemory::place(int64_t offset, int64_t bytes) {
  const int64_t end = ceil_align(offset + bytes, kBlockBytes);
  expect(end <= capacity_, "a tensor reaches byte {} of {}, which has {}", end, name_, capacity_);
  if (end > peak_bytes_) clear(peak_bytes_, end);
  buffer_ends_ = {peak_bytes_};
  return bytes_.get() + offset;
}

bool LocalMemory::holds(const void* address) const {
  const uintptr_t offset = std::bit_cast<uintptr_t>(address) - std::bit_cast<uintptr_t>(bytes_.get());
  return !buffer_ends_.empty() && std::cmp_less(offset, buffer_ends_.back());
}

void LocalMemory::clear(int64_t start, int64_t end) {
  peak_bytes_ = std::max(peak_bytes_, end);
  blocks_.resize(peak_bytes_ / kBlockBytes);
  std::fill(&bytes_[start], &bytes_[end], 0xFF);
  std::fill(&poison_[start], &poison_[end], Poison::Local);
}

int64_t LocalMemory::offset_of(const void* address, int64_t alignment, std::string_view user) const {
  expect(holds(address), "{} is given an address that lies in no buffer of {}", user, name_);
  const int64_t offset = static_cast<const uint8_t*>(address) - bytes_.get();
  expect(offset % alignment == 0, "{} is given byte {} of {}, which is not aligned to {}", user, offset, name_,
         alignment);
  return offset;
}

int64_t LocalMemory::room_at(int64_t offset) const { return *std::ranges::upper_bound(buffer_ends_, offset) - offset; }

void LocalMemory::check_order(Tick earlier, std::string_view did, Tick later, std::string_view does,
                              int64_t block) const {
  if (pipes_.is_ordered(earlier, later)) return;
  expect(earlier.pipe != Pipe::V || later.pipe != Pipe::V,
         "a vector call {} byte {} of {}, which an earlier one may still be {}: a PipeBarrier<PIPE_V> is missing", does,
         block * kBlockBytes, name_, did);
  fail<DeviceFault>("pipe {} {} byte {} of {}, which pipe {} may still be {}: nothing synchronises them",
                    name_of(later.pipe), does, block * kBlockBytes, name_, name_of(earlier.pipe), did);
}

Cells LocalMemory::read(int64_t offset, int64_t bytes, Tick tick) {
  for (int64_t block = offset / kBlockBytes; block * kBlockBytes < offset + bytes; ++block) {
    check_order(blocks_[block].written, "writing", tick, "reads", block);
    blocks_[block].read[Pipes::index_of(tick.pipe)] = tick.number;
  }
  return {&bytes_[offset], &poison_[offset]};
}

Cells LocalMemory::write(int64_t offset, int64_t bytes, Tick tick) {
  for (int64_t block = offset / kBlockBytes; block * kBlockBytes < offset + bytes; ++block) {
    check_order(std::exchange(blocks_[block].written, tick), "writing", tick, "writes", block);
    for (const Pipe reader : {Pipe::V, Pipe::Mte3, Pipe::M, Pipe::Mte1, Pipe::Fix})
      check_order({reader, blocks_[block].read[Pipes::index_of(reader)]}, "reading", tick, "writes", block);
  }
  return {&bytes_[offset], &poison_[offset]};
}

void LocalMemory::note_unfenced(int64_t offset, int64_t bytes, const void* source) {
  for (const int64_t end = offset + bytes; offset < end;) {
    const int64_t count = std::min(end - offset, kBlockBytes - offset % kBlockBytes);
    Block& block = blocks_[offset / kBlockBytes];
    if (block.unfenced == 0) unfenced_blocks_.push_back(offset / kBlockBytes);
    block.unfenced |= static_cast<uint32_t>(((uint64_t{1} << count) - 1) << offset % kBlockBytes);
    block.unfenced_source = source;
    offset += count;
  }
}

bool LocalMemory::is_unfenced(int64_t offset, const void* target) const {
  const Block& block = blocks_[offset / kBlockBytes];
  return (block.unfenced >> offset % kBlockBytes & 1U) != 0 && block.unfenced_source != target;
}

bool LocalMemory::has_unfenced(int64_t offset, int64_t bytes) const {
  return std::any_of(blocks_.begin() + offset / kBlockBytes, blocks_.begin() + ceil_div(offset + bytes, kBlockBytes),
                     [](const Block& block) { return block.unfenced != 0; });
}

void LocalMemory::fence() {
  for (const int64_t block : unfenced_blocks_) blocks_[block].unfenced = 0;
  unfenced_blocks_.clear();
}

}  // namespace tilefold::ascend
