// Passes the carries of a scan between CUDA blocks, so that a long row is read once.
//
// This is the decoupled look-back of Merrill and Garland (2016), but in a fixed order. Theirs adds up whichever totals
// it finds, so a sum's bits depend on timing. Here a *run* of blocks always combines its totals from left to right, and
// the carry always advances one run at a time. A block that finds no carry just before its run takes an earlier one,
// and repeats the same steps that the blocks in between will take.

#pragma once

#include "team.h"

namespace tilefold::gpu {

/// One block's place in the chain. Its memory, at `partials`, must start as zeros.
template <class S>
class Link {
 public:
  using Index = typename S::Index;
  using State = typename S::Merge::State;
  using Carry = typename S::Carry;

  /// Blocks are numbered as they start, not by `blockIdx`, so all those that one waits for are running or done.
  TILEFOLD_INLINE explicit Link(const Part<S>& part)
      : blocks_(static_cast<uint32_t>(part.arguments.groups)),
        run_length_(static_cast<uint32_t>(part.arguments.group_steps / (S::kSteps * S::kTeam))) {
    uint32_t* const counter = pointer<uint32_t>(part.arguments.partials);
    if (threadIdx.x == 0) write(&notice()->ticket, atomicAdd(counter, 1U));
    __syncthreads();
    const uint32_t ticket = read<uint32_t>(&notice()->ticket);
    row_ = ticket / blocks_;
    block_ = ticket % blocks_;
    records_ = pointer<Record>(part.arguments.partials + 16) + (ticket - block_);
  }

  TILEFOLD_INLINE Index row() const { return row_; }
  TILEFOLD_INLINE Index block() const { return block_; }

  /// Publishes the block's total. Turns the row's first carry into that of this run, and gives the total of the run's
  /// earlier blocks. Every thread of the block must call it.
  TILEFOLD_INLINE void exchange(const State& total, Carry& carry, State& before) const {
    if (threadIdx.x < kWarp) {
      const uint32_t run = block_ / run_length_;
      const uint32_t in_run = block_ % run_length_;
      const bool ends_run = in_run + 1 == run_length_;
      Record* const own = records_ + block_;
      if (threadIdx.x == 0 && !ends_run) publish(own, &Record::total, total, kHasTotal);
      before = total_of(own - in_run, in_run);
      const State of_run = in_run == 0 ? total : S::Merge::combine(before, total);
      if (threadIdx.x == 0 && ends_run) publish(own, &Record::total, of_run, kHasTotal);
      carry = carry_into(run, carry);
      if (threadIdx.x == 0 && ends_run) publish(own, &Record::carry, S::advance(carry, of_run), kHasCarry);
      if (threadIdx.x == 0) write(&notice()->before, before), write(&notice()->carry, carry);
    }
    __syncthreads();
    before = read<State>(&notice()->before);
    carry = read<Carry>(&notice()->carry);
  }

 private:
  static constexpr uint32_t kEmpty = 0;
  static constexpr uint32_t kHasTotal = 1;
  static constexpr uint32_t kHasCarry = 2;

  /// For the last block of a run, it has the run's total, and then the carry out of the run.
  struct Record {
    uint32_t status;
    State total;
    Carry carry;
  };
  /// What the first warp tells the others. It lies after the states of the crews.
  struct Notice {
    uint32_t ticket;
    State before;
    Carry carry;
  };

  static TILEFOLD_INLINE Notice* notice() {
    return reinterpret_cast<Notice*>(block_memory + Team<S>::kCrews * sizeof(State));
  }

  template <class T>
  static TILEFOLD_INLINE void publish(Record* record, T Record::* field, const T& value, uint32_t status) {
    write(&(record->*field), value);
    store_release(&record->status, status);
  }

  /// Each lane waits for one of the blocks.
  static TILEFOLD_INLINE State total_of(const Record* first, uint32_t count) {
    State own = S::Merge::identity();
    if (threadIdx.x < count) {
      while (load_acquire(&first[threadIdx.x].status) == kEmpty) continue;
      own = read<State>(&first[threadIdx.x].total);
    }
    State total = from_lane(own, 0);
    for (uint32_t lane = 1; lane < count; ++lane) total = S::Merge::combine(total, from_lane(own, lane));
    return total;
  }

  /// Lane i watches the run that lies i + 1 back. The start of the row counts as a run with a carry.
  TILEFOLD_INLINE Carry carry_into(uint32_t run, Carry carry) const {
    const uint32_t lane = threadIdx.x;
    const Record* const watched = records_ + (lane < run ? (run - lane) * run_length_ - 1 : 0);
    uint32_t nearest = 0;
    for (bool is_found = false; !is_found;) {
      const uint32_t status = lane < run ? load_acquire(&watched->status) : kHasCarry;
      const uint32_t others = __ballot_sync(kWholeWarp, status != kHasTotal);
      nearest = __ffs(static_cast<int>(others)) - 1;
      is_found = others != 0 && __shfl_sync(kWholeWarp, status, static_cast<int>(nearest)) == kHasCarry;
    }
    const State total = lane < nearest ? read<State>(&watched->total) : S::Merge::identity();
    if (lane == nearest && lane < run) carry = read<Carry>(&watched->carry);
    carry = from_lane(carry, nearest);
    while (nearest > 0) carry = S::advance(carry, from_lane(total, --nearest));
    return carry;
  }

  uint32_t blocks_;
  uint32_t run_length_;  ///< In blocks. It is at most a warp's size.
  uint32_t row_;
  uint32_t block_;
  Record* records_;  ///< Those of this row.
};

}  // namespace tilefold::gpu
