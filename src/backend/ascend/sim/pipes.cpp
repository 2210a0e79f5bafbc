#include "backend/ascend/sim/pipes.h"

#include <algorithm>

namespace tilefold::ascend {
namespace {

constexpr int kFlagIds = 8;
constexpr int kMutexIds = 28;

}  // namespace

std::string_view name_of(Pipe pipe) {
  return std::array{"S", "V", "MTE2", "MTE3", "M", "MTE1", "FIX", "ALL"}[Pipes::index_of(pipe)];
}

bool Pipes::is_ordered(Tick earlier, Tick later) const {
  const bool is_in_order = later.pipe == Pipe::S || (later.pipe == Pipe::V && has_registers_);
  if (earlier.pipe == later.pipe && (is_in_order || earlier.number == later.number)) return true;
  return earlier.number <= known_to(later.pipe)[entry_of(seat_, earlier.pipe)];
}

Clock Pipes::signal(Pipe pipe) const {
  Clock clock = known_to(pipe);
  clock[entry_of(seat_, pipe)] = issued_[entry_of(seat_, pipe)];
  return clock;
}

void Pipes::await(Pipe pipe, const Clock& clock) {
  for (size_t waiter = 0; waiter < known_.size(); ++waiter) {
    // The scalar pipe issues every instruction, so when it waits, every pipe does.
    if (waiter != index_of(pipe) && pipe != Pipe::S) continue;
    std::ranges::transform(known_[waiter], clock, known_[waiter].begin(), std::ranges::max);
  }
}

void Pipes::check_has(Pipe pipe, std::string_view call) const {
  const bool is_cube = seat_ == Seat::Cube;
  const bool lacks = is_cube ? pipe == Pipe::V || pipe == Pipe::Mte3 : pipe >= Pipe::M && pipe != Pipe::All;
  expect(!lacks, "{} needs the pipe {}, which a {} core lacks", call, name_of(pipe), is_cube ? "Cube" : "vector");
}

void Pipes::set_flag(Pipe from, Pipe to, int id) {
  for (const Pipe pipe : {from, to}) check_has(pipe, "SetFlag");
  expect(id >= 0 && id < kFlagIds, "SetFlag has the id {}; expected 0 to {}", id, kFlagIds - 1);
  expect(flags_.emplace(std::tuple(from, to, id), signal(from)).second,
         "SetFlag<{}_{}>({}) comes twice with no WaitFlag between", name_of(from), name_of(to), id);
}

void Pipes::wait_flag(Pipe from, Pipe to, int id) {
  const auto flag = flags_.extract(std::tuple(from, to, id));
  expect(!flag.empty(), "WaitFlag<{}_{}>({}) has no SetFlag before it, and would hang", name_of(from), name_of(to), id);
  await(to, flag.mapped());
}

void Pipes::lock(Pipe pipe, int id) {
  expect(id < kMutexIds && pipe != Pipe::All, "Lock takes one pipe, and an id below {}", kMutexIds);
  Mutex& mutex = mutexes_[id];
  expect(!mutex.holder, "Lock({}) comes twice with no Unlock between, and would hang", id);
  mutex.holder = pipe;
  await(pipe, mutex.released);
}

void Pipes::unlock(Pipe pipe, int id) {
  expect(mutexes_[id].holder == pipe, "Unlock<PIPE_{}>({}) has no Lock before it", name_of(pipe), id);
  mutexes_[id] = {signal(pipe), std::nullopt};
}

void Pipes::barrier(Pipe pipe) {
  if (pipe != Pipe::All) return await(pipe, signal(pipe));
  for (size_t each = 0; each < kPipeCount; ++each) await(Pipe::S, signal(static_cast<Pipe>(each)));
}

void Pipes::check_settled() const {
  for (const auto& [flag, clock] : flags_) {
    const auto [from, to, id] = flag;
    fail<DeviceFault>("SetFlag<{}_{}>({}) has no WaitFlag after it", name_of(from), name_of(to), id);
  }
  for (const auto& [id, mutex] : mutexes_) expect(!mutex.holder, "Lock({}) has no Unlock after it", id);
}

}  // namespace tilefold::ascend
