#pragma once

#include <deque>
#include <vector>

#include "backend/ascend/sim/local_memory.h"

namespace tilefold::ascend {

/// A TQue. It hands each buffer from one pipe to another with EnQue and DeQue, and back with FreeTensor and
/// AllocTensor.
class Queue {
 public:
  Queue(bool is_input, int depth, int buffers, int64_t bytes, LocalMemory& memory);

  uint8_t* alloc_tensor(Pipes& pipes);
  void enqueue(const void* tensor, const Pipes& pipes);
  uint8_t* dequeue(Pipes& pipes);
  void free_tensor(const void* tensor, const Pipes& pipes);
  void check_settled() const;

 private:
  enum class State : uint8_t { Free, Allocated, Enqueued, Dequeued };

  struct Slot {
    uint8_t* address = nullptr;
    State state = State::Free;
    Clock handed = {};
  };

  size_t slot_of(const void* tensor, std::string_view user) const;

  Pipe producer_;
  Pipe consumer_;
  size_t depth_;
  std::vector<Slot> slots_;
  size_t next_ = 0;
  std::deque<size_t> waiting_;
};

}  // namespace tilefold::ascend
