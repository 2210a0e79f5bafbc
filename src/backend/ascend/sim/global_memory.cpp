#include "backend/ascend/sim/global_memory.h"

#include <algorithm>
#include <cstring>

namespace tilefold::ascend {
namespace {

std::string_view cause_of(Poison poison) {
  switch (poison) {
    case Poison::None: break;
    case Poison::SomeBits: return "comes from a comparison of garbage";
    case Poison::Register: return "comes from a register that was never set";
    case Poison::Local: return "comes from a part of a core's memory that was never written";
    case Poison::Global: return "was never written, or comes from global memory that never was";
    case Poison::Padding: return "comes from DataCopyPad's padding, which holds garbage";
    case Poison::Beyond: return "comes from beyond the end of a buffer";
    case Poison::Unfenced: return "comes from a load that may overtake a store: it needs LocalMemBar";
  }
  unreachable();
}

}  // namespace

void* GlobalMemory::allocate(size_t bytes) {
  if (std::cmp_greater(bytes, kMaxSimulatedBytes - allocated_bytes_))
    fail<MemoryError>("the device model holds at most {} bytes of global memory", kMaxSimulatedBytes);
  allocated_bytes_ += static_cast<int64_t>(bytes);
  Allocation allocation{std::vector<uint8_t>(bytes, 0xFF), std::vector(bytes, Poison::Global), count_++};
  uint8_t* const start = allocation.bytes.data();
  allocations_.emplace(start, std::move(allocation));
  return start;
}

void GlobalMemory::release(void* memory) {
  const auto freed = allocations_.extract(static_cast<const uint8_t*>(memory));
  expect(!freed.empty(), "aclrtFree is given an address that aclrtMalloc did not give");
  allocated_bytes_ -= std::ssize(freed.mapped().bytes);
}

GlobalMemory::Allocation& GlobalMemory::holding(const void* address, size_t bytes) {
  const auto* const begin = static_cast<const uint8_t*>(address);
  const auto found = allocations_.lower_bound(begin);
  expect(found != allocations_.end() && std::cmp_less_equal(begin - found->first, found->second.bytes.size()),
         "a copy is given an address that lies in no allocation of global memory");
  Allocation& allocation = found->second;
  const size_t end = begin - found->first + bytes;
  expect(end <= allocation.bytes.size(), "a copy runs to byte {} of allocation {} of global memory, which has {}", end,
         allocation.number, allocation.bytes.size());
  return allocation;
}

void GlobalMemory::upload(void* device, const void* host, size_t bytes) {
  Allocation& allocation = holding(device, bytes);
  std::memcpy(device, host, bytes);
  std::fill_n(allocation.poison.begin() + (static_cast<uint8_t*>(device) - allocation.bytes.data()), bytes,
              Poison::None);
}

void GlobalMemory::download(void* host, const void* device, size_t bytes) {
  const Allocation& allocation = holding(device, bytes);
  const int64_t first = static_cast<const uint8_t*>(device) - allocation.bytes.data();
  for (int64_t byte = first; std::cmp_less(byte - first, bytes); ++byte) {
    if (allocation.poison[byte] == Poison::None) continue;
    fail<DeviceFault>("byte {} of allocation {} of global memory is copied to the host, but {}", byte,
                      allocation.number, cause_of(allocation.poison[byte]));
  }
  std::memcpy(host, device, bytes);
}

int64_t GlobalMemory::bytes_read_from(const void* memory) { return holding(memory, 0).bytes_read; }

Cells GlobalMemory::access(const Burst& burst) {
  Allocation& allocation = holding(burst.begin, burst.end - burst.begin);
  const bool is_read = burst.tick.pipe == Pipe::Mte2;
  if (is_read) allocation.bytes_read += burst.end - burst.begin;
  std::vector<Burst>& log = is_read ? reads_ : writes_;
  if (!log.empty() && log.back().end == burst.begin && log.back().core == burst.core &&
      log.back().tick.number == burst.tick.number) {
    log.back().end = burst.end;
  } else {
    log.push_back(burst);
  }
  return Cells{allocation.bytes.data(), allocation.poison.data()} + (burst.begin - allocation.bytes.data());
}

void GlobalMemory::check_apart(const Burst& write, const Burst& other) {
  const auto follows = [](const Burst& later, const Burst& earlier) {
    return later.known[Pipes::entry_of(earlier.core.seat, earlier.tick.pipe)] >= earlier.tick.number;
  };
  const uint8_t* const shared = std::max(write.begin, other.begin);
  if (shared >= std::min(write.end, other.end)) return;
  const bool share_a_block = write.core.block == other.core.block;
  if (share_a_block && (follows(write, other) || follows(other, write))) return;
  const Allocation& allocation = holding(shared, 1);
  fail<DeviceFault>("{} writes byte {} of allocation {} of global memory, and {} {} it, with no {} between",
                    write.core.name(), shared - allocation.bytes.data(), allocation.number, other.core.name(),
                    other.tick.pipe == Pipe::Mte2 ? "reads" : "also writes",
                    share_a_block ? "synchronisation" : "SyncAll");
}

void GlobalMemory::settle(const std::function<bool(const Burst&)>& is_over) {
  std::ranges::sort(writes_, {}, &Burst::begin);
  // The running maximum of the writes' ends. It tells a backward search when no earlier write can overlap.
  std::vector<const uint8_t*> reach;
  const auto check_against = [&](const Burst& burst, int64_t count) {
    for (; count > 0 && reach[count - 1] > burst.begin; --count) check_apart(writes_[count - 1], burst);
  };
  for (const Burst& write : writes_) {
    check_against(write, std::ssize(reach));
    reach.push_back(reach.empty() ? write.end : std::max(reach.back(), write.end));
  }
  for (const Burst& read : reads_)
    check_against(read, std::ranges::lower_bound(writes_, read.end, {}, &Burst::begin) - writes_.begin());
  std::erase_if(reads_, is_over);
  std::erase_if(writes_, is_over);
}

}  // namespace tilefold::ascend
