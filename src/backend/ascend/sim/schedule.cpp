#include "backend/ascend/sim/schedule.h"

#include <algorithm>

#include "runtime/caller.h"

namespace tilefold::ascend {

Schedule::Schedule(ascend_sim::KernelKind kind, int64_t blocks, int64_t resident_blocks, GlobalMemory& memory)
    : kind_(kind), blocks_(blocks), resident_blocks_(resident_blocks), memory_(memory) {
  for (int32_t block = 0; block < blocks; ++block) {
    turns_.push_back({{block, Seat::FirstVector, kind.is_mixed}});
    if (kind.is_mixed) turns_.push_back({{block, Seat::SecondVector, true}});
  }
  for (int32_t block = 0; kind.is_mixed && block < blocks; ++block) turns_.push_back({{block, Seat::Cube, true}});
  if (kind.is_mixed) flags_.resize(blocks);
}

std::vector<CoreId> Schedule::cores() const {
  std::vector<CoreId> cores(turns_.size());
  std::ranges::transform(turns_, cores.begin(), &Turn::core);
  return cores;
}

void Schedule::run(const std::function<void(size_t)>& body) {
  // After a fault, the cores that wait must be unwound while what they refer to is still there.
  const std::shared_ptr<void> unwind(nullptr, [&](void*) {
    for (Turn& turn : turns_) turn.fiber.reset();
  });
  for (size_t i = 0; i < turns_.size(); ++i) turns_[i].fiber = std::make_unique<Fiber>([&body, i] { body(i); });
  const auto is_done = [](const Turn& turn) { return turn.state == State::Done; };
  while (!std::ranges::all_of(turns_, is_done)) {
    if (!resume_those_that_can()) end_meeting();
  }
  memory_.settle([](const GlobalMemory::Burst&) { return true; });
  for (const CrossFlags& flags : flags_) flags.check_settled();
}

bool Schedule::resume_those_that_can() {
  bool has_resumed = false;
  for (Turn& turn : turns_) {
    if (turn.state == State::AtFlag && flags_of(turn).is_ready(turn.core.seat, turn.flag)) turn.state = State::Ready;
    if (turn.state != State::Ready) continue;
    poll_caller();
    running_ = &turn;
    if (!turn.fiber->resume()) turn.state = State::Done;
    has_resumed = true;
  }
  return has_resumed;
}

void Schedule::end_meeting() {
  const auto meets = [](const Turn& turn) {
    return turn.state == State::MeetsVectors || turn.state == State::MeetsAll;
  };
  const auto first = std::ranges::find_if(turns_, meets);
  const bool includes_cubes = first == turns_.end() || first->state == State::MeetsAll;
  const auto attends = [&](const CoreId& core) { return includes_cubes || core.seat != Seat::Cube; };
  for (const Turn& turn : turns_) {
    expect(turn.state != State::AtFlag || !attends(turn.core),
           "{}: CrossCoreWaitFlag({}) has no CrossCoreSetFlag for it, and would hang", turn.core.name(), turn.flag);
  }
  for (const Turn& turn : turns_) {
    expect(turn.state == first->state || !attends(turn.core), "{} waits at a SyncAll that {} never reaches",
           first->core.name(), turn.core.name());
  }
  // A Cube that stays away may still be at work, except on what one of its sub-blocks has waited for.
  memory_.settle([&](const GlobalMemory::Burst& burst) {
    const auto knows = [&](int64_t sub_block) {
      const Clock& known = turns_[2 * static_cast<size_t>(burst.core.block) + sub_block].known;
      return known[Pipes::entry_of(Seat::Cube, burst.tick.pipe)] >= burst.tick.number;
    };
    return attends(burst.core) || knows(0) || knows(1);
  });
  for (Turn& turn : turns_) turn.state = attends(turn.core) ? State::Ready : turn.state;
}

void Schedule::pause(State state) {
  running_->state = state;
  running_->fiber->pause();
}

void Schedule::meet(bool includes_cubes, const Clock& known) {
  expect(!kind_.is_vector_only, "SyncAll is in a __vector__ kernel; declare it __mix__(0, 1)");
  expect(!kind_.lacks_batch_mode, "SyncAll is in a kernel without __schedmode__(1), and could deadlock");
  expect(blocks_ <= resident_blocks_, "SyncAll would hang: there are {} blocks, and {} run at once", blocks_,
         resident_blocks_);
  expect(kind_.is_mixed || !includes_cubes, "SyncAll<false> would hang: the kernel has no Cubes to wait for");
  // On a Cube, the meeting of the vector cores does nothing.
  if (!includes_cubes && running_->core.seat == Seat::Cube) return;
  running_->known = known;
  pause(includes_cubes ? State::MeetsAll : State::MeetsVectors);
}

CrossFlags& Schedule::flags_of(const Turn& turn) {
  expect(kind_.is_mixed, "a flag between a Cube and its sub-blocks needs a __mix__(1, 2) kernel");
  return flags_[turn.core.block];
}

void Schedule::set_flag(int id, const Clock& known) { flags_of(*running_).set(running_->core.seat, id, known); }

Clock Schedule::wait_flag(int id) {
  running_->flag = id;
  if (!flags_of(*running_).is_ready(running_->core.seat, id)) pause(State::AtFlag);
  return flags_of(*running_).take(running_->core.seat, id);
}

}  // namespace tilefold::ascend
