#include "backend/ascend/sim/cross_flags.h"

#include <algorithm>

namespace tilefold::ascend {
namespace {

constexpr size_t kMaxCount = 15;

bool concerns(Seat seat, size_t sub_block) { return seat == Seat::Cube || static_cast<size_t>(seat) == sub_block; }

}  // namespace

void CrossFlags::set(Seat setter, int id, const Clock& clock) {
  expect(id < kFirstReservedId, "CrossCoreSetFlag has the id {}; SyncAll uses those from {} up", id, kFirstReservedId);
  BySubBlock& counters = (setter == Seat::Cube ? from_cube_ : to_cube_)[id];
  for (size_t sub_block = 0; sub_block < counters.size(); ++sub_block) {
    if (!concerns(setter, sub_block)) continue;
    counters[sub_block].push_back(clock);
    expect(counters[sub_block].size() <= kMaxCount, "CrossCoreSetFlag({}) may run more than {} ahead of its waits", id,
           kMaxCount);
  }
}

bool CrossFlags::is_ready(Seat waiter, int id) const {
  const std::map<int, BySubBlock>& flags = waiter == Seat::Cube ? to_cube_ : from_cube_;
  const auto is_set = [&](size_t sub_block) {
    return !concerns(waiter, sub_block) || !flags.at(id)[sub_block].empty();
  };
  return flags.contains(id) && is_set(0) && is_set(1);
}

Clock CrossFlags::take(Seat waiter, int id) {
  BySubBlock& counters = (waiter == Seat::Cube ? to_cube_ : from_cube_).at(id);
  Clock known = {};
  for (size_t sub_block = 0; sub_block < counters.size(); ++sub_block) {
    if (!concerns(waiter, sub_block)) continue;
    std::ranges::transform(known, counters[sub_block].front(), known.begin(), std::ranges::max);
    counters[sub_block].pop_front();
  }
  return known;
}

void CrossFlags::check_settled() const {
  for (const auto* flags : {&from_cube_, &to_cube_}) {
    for (const auto& [id, counters] : *flags)
      expect(counters[0].empty() && counters[1].empty(), "CrossCoreSetFlag({}) has no CrossCoreWaitFlag after it", id);
  }
}

}  // namespace tilefold::ascend
