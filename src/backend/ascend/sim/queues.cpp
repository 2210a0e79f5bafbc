#include "backend/ascend/sim/queues.h"

#include <algorithm>

namespace tilefold::ascend {

Queue::Queue(bool is_input, int depth, int buffers, int64_t bytes, LocalMemory& memory)
    : producer_(is_input ? Pipe::Mte2 : Pipe::V), consumer_(is_input ? Pipe::V : Pipe::Mte3), depth_(depth) {
  expect(buffers > 0, "InitBuffer gives a queue no buffers");
  while (std::ssize(slots_) < buffers) slots_.push_back({memory.allocate(bytes)});
}

size_t Queue::slot_of(const void* tensor, std::string_view user) const {
  const auto found = std::ranges::find(slots_, tensor, &Slot::address);
  expect(found != slots_.end(), "{} is given a tensor that is not of its queue", user);
  return found - slots_.begin();
}

uint8_t* Queue::alloc_tensor(Pipes& pipes) {
  for (size_t tried = 0; tried < slots_.size(); ++tried) {
    Slot& slot = slots_[next_++ % slots_.size()];
    if (slot.state != State::Free) continue;
    slot.state = State::Allocated;
    pipes.await(producer_, slot.handed);
    return slot.address;
  }
  throw DeviceFault("AllocTensor finds no free buffer in its queue: a FreeTensor is missing");
}

void Queue::enqueue(const void* tensor, const Pipes& pipes) {
  const size_t slot = slot_of(tensor, "EnQue");
  expect(slots_[slot].state == State::Allocated, "EnQue is given a tensor that AllocTensor has not just given");
  expect(waiting_.size() < depth_, "EnQue finds its queue full: a DeQue is missing, or its depth of {} is too little",
         depth_);
  slots_[slot] = {slots_[slot].address, State::Enqueued, pipes.signal(producer_)};
  waiting_.push_back(slot);
}

uint8_t* Queue::dequeue(Pipes& pipes) {
  expect(!waiting_.empty(), "DeQue finds its queue empty: an EnQue is missing");
  Slot& slot = slots_[waiting_.front()];
  waiting_.pop_front();
  slot.state = State::Dequeued;
  pipes.await(consumer_, slot.handed);
  return slot.address;
}

void Queue::free_tensor(const void* tensor, const Pipes& pipes) {
  Slot& slot = slots_[slot_of(tensor, "FreeTensor")];
  expect(slot.state != State::Enqueued, "FreeTensor is given a tensor that is still in its queue: a DeQue is missing");
  expect(slot.state != State::Free, "FreeTensor is given a tensor that is free already");
  slot = {slot.address, State::Free, pipes.signal(consumer_)};
}

void Queue::check_settled() const {
  expect(waiting_.empty(), "an EnQue has no DeQue after it");
  for (const Slot& slot : slots_) expect(slot.state == State::Free, "an AllocTensor has no FreeTensor after it");
}

}  // namespace tilefold::ascend
