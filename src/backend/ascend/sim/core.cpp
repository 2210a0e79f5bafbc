#include "backend/ascend/sim/core.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "backend/ascend/plan/device_model.h"
#include "backend/ascend/sim/elements.h"

namespace tilefold::ascend {
namespace {

using Mode = ascend_sim::Access::Mode;

int64_t alignment_of(ascend_sim::Access access) {
  return access.mode == Mode::Aligned || access.mode == Mode::OneBlock ? kBlockBytes : access.item_bytes;
}

}  // namespace

Core::Core(CoreId id, const Platform& platform, GlobalMemory& global, Schedule& schedule, Core*& running)
    : id_(id),
      schedule_(schedule),
      running_(running),
      pipes_(id.seat, platform.has_registers),
      local_("the Unified Buffer", id.seat == Seat::Cube ? 0 : platform.local_bytes, pipes_,
             platform.has_registers ? 0 : kHiddenBytes + kLibraryScratchBytes),
      copies_(id, pipes_, local_, global, counters_),
      tensors_(pipes_, local_, counters_, keeps_infinities_) {
  if (id.seat == Seat::Cube) {
    cube_.emplace(id, pipes_, global, counters_, keeps_infinities_);
  } else if (id.is_mixed) {
    counters_.sub_block = static_cast<int64_t>(id.seat);
  }
  running_ = this;
}

CoreCounters Core::finish() {
  release_all();
  pipes_.check_settled();
  copies_.check_settled();
  counters_.local_bytes = cube_ ? cube_->peak_bytes() : local_.peak_bytes();
  return counters_;
}

Core& Core::in_shell(std::string_view call) {
  expect(!is_in_vector_function_, "{} is inside a vector function", call);
  return *this;
}

Core& Core::on_vector_core(std::string_view call) {
  expect(!cube_, "{} needs the Unified Buffer, which a Cube core lacks; put it under `if ASCEND_IS_AIV`", call);
  return in_shell(call);
}

ascend_sim::Cube& Core::cube() {
  if (!cube_) throw DeviceFault("a vector core makes a call of the Cube's; put it under `if ASCEND_IS_AIC`");
  return *cube_;
}

uint8_t* Core::allocate(uint64_t bytes) {
  return on_vector_core("InitBuffer").local_.allocate(static_cast<int64_t>(bytes));
}

void Core::release_all() {
  for (const Queue& queue : queues_) queue.check_settled();
  first_queue_ = static_cast<int>(queues_.size());
  in_shell("Reset").local_.release_all();
}

int Core::make_queue(bool is_input, int depth, int buffers, uint64_t bytes) {
  on_vector_core("InitBuffer").queues_.emplace_back(is_input, depth, buffers, bytes, local_);
  return static_cast<int>(queues_.size()) - 1;
}

Queue& Core::queue_at(int queue) {
  expect(queue >= first_queue_, "a queue is used before InitBuffer, or after Reset");
  return in_shell("a queue's call").queues_[queue];
}

void Core::sync_all(bool includes_cubes) {
  in_shell("SyncAll").pipes_.barrier(Pipe::All);
  schedule_.meet(includes_cubes, pipes_.known_to(Pipe::S));
  running_ = this;
}

void Core::set_cross_flag(Pipe pipe, int id) {
  in_shell("CrossCoreSetFlag").pipes_.check_has(pipe, "CrossCoreSetFlag");
  schedule_.set_flag(id, pipes_.signal(pipe));
}

void Core::wait_cross_flag(Pipe pipe, int id) {
  in_shell("CrossCoreWaitFlag").pipes_.check_has(pipe, "CrossCoreWaitFlag");
  pipes_.await(pipe, schedule_.wait_flag(id));
  running_ = this;
}

void Core::read_scalar(void* value, const void* address, int bytes) {
  const int64_t offset = on_vector_core("GetValue").local_.offset_of(address, bytes, "GetValue");
  const Cells cells = local_.read(offset, bytes, pipes_.issue(Pipe::S));
  expect(std::count(cells.poison, cells.poison + bytes, Poison::None) == bytes, "GetValue reads garbage");
  std::memcpy(value, cells.bytes, bytes);
}

void Core::write_scalar(void* address, const void* value, int bytes) {
  const int64_t offset = on_vector_core("SetValue").local_.offset_of(address, bytes, "SetValue");
  const Cells cells = local_.write(offset, bytes, pipes_.issue(Pipe::S));
  std::memcpy(cells.bytes, value, bytes);
  std::fill_n(cells.poison, bytes, Poison::None);
}

void Core::enter_vector_function() {
  on_vector_core("asc_vf_call").is_in_vector_function_ = true;
  vector_function_ = pipes_.issue(Pipe::V);
  ++counters_.vector_functions;
}

void Core::leave_vector_function() {
  local_.fence();
  is_in_vector_function_ = false;
}

void Core::declare_register() { expect(is_in_vector_function_, "a register is declared outside a vector function"); }

void Core::count_vector_operation() {
  expect(is_in_vector_function_, "an operation on registers is outside a vector function");
  ++counters_.vector_operations;
}

void Core::fence_stores() {
  expect(is_in_vector_function_, "LocalMemBar is outside a vector function");
  local_.fence();
}

void Core::load(Register& target, const void* address, Access access) {
  count_vector_operation();
  const auto [mode, item_bytes, lane_bytes] = access;
  const bool repeats = mode == Mode::OneItem || mode == Mode::OneBlock;
  const int64_t offset = local_.offset_of(address, alignment_of(access), "a load");
  const int64_t wanted = repeats ? item_bytes : kVectorBytes / lane_bytes * item_bytes;
  expect(offset + wanted <= local_.capacity(),
         "a load reads {} bytes, whatever the mask, and so runs past the Unified Buffer", wanted);

  // Only the lanes that lie in the buffer can matter, so only they can clash with another pipe.
  const int64_t bytes = std::min(wanted, local_.room_at(offset));
  Register dense;
  std::ranges::fill(dense.poison, Poison::Beyond);
  Cells{dense.bytes, dense.poison}.copy_from(local_.read(offset, bytes, vector_function_), bytes);
  for (int64_t byte = local_.has_unfenced(offset, bytes) ? 0 : bytes; byte < bytes; ++byte) {
    if (local_.is_unfenced(offset + byte, &target)) dense.poison[byte] = Poison::Unfenced;
  }
  target = dense;
  if (wanted == kVectorBytes) return;
  for (int byte = 0; byte < kVectorBytes; ++byte) {
    const int within = byte % lane_bytes;
    const int from = (repeats ? 0 : byte / lane_bytes * item_bytes) + within;
    target.bytes[byte] = within < item_bytes ? dense.bytes[from] : 0;
    target.poison[byte] = within < item_bytes ? dense.poison[from] : Poison::None;
  }
}

void Core::store(void* address, const Register& source, const Register* mask, Access access) {
  count_vector_operation();
  const auto [mode, item_bytes, lane_bytes] = access;
  const int64_t offset = local_.offset_of(address, alignment_of(access), "a store");
  const bool is_one = mode == Mode::OneItem;
  const int count = is_one ? 1 : kVectorBytes / lane_bytes;
  // A store of the first element ignores its mask.
  const auto doubt = [&](int lane) { return is_one ? Poison::None : mask->poison[lane * access.lane_bytes]; };
  const auto is_active = [&](int lane) {
    return is_one || mask->bytes[lane * access.lane_bytes] != 0 || doubt(lane) != Poison::None;
  };
  for (int first = 0, end = 0; first < count; first = end + 1) {
    for (end = first; end < count && is_active(end);) ++end;
    if (end == first) continue;
    const int64_t excess = end * item_bytes - local_.room_at(offset);
    expect(excess <= 0, "a store runs {} bytes past the end of its buffer in the Unified Buffer", excess);
    const Cells cells = local_.write(offset + first * item_bytes, (end - first) * item_bytes, vector_function_);
    local_.note_unfenced(offset + first * item_bytes, (end - first) * item_bytes, &source);
    for (int lane = first, to = 0; lane < end; ++lane) {
      for (int from = lane * lane_bytes; from < lane * lane_bytes + item_bytes; ++from, ++to) {
        cells.bytes[to] = source.bytes[from];
        cells.poison[to] = std::max(source.poison[from], doubt(lane));
      }
    }
  }
}

void Core::move_by_index(const Lanes& all, void* base, bool is_load) {
  count_vector_operation();
  const std::string_view call = is_load ? "a Gather" : "a Scatter";
  const int64_t start = local_.offset_of(base, kBlockBytes, call);
  const auto bytes = static_cast<int>(bytes_of(lanes::dtype_of(all.type)));
  Register moved = *all.target;
  std::set<uint64_t> stored;
  for (int byte = 0; byte < kVectorBytes; byte += bytes) {
    if (is_load) lanes::set_lane(moved, byte, bytes, {});
    const lanes::Lane active = lanes::mask_at(all, byte);
    const lanes::Lane index = lanes::lane_at(*all.second, byte, bytes);
    if (active.bits == 0 && active.poison == Poison::None) continue;
    expect(std::max(active.poison, index.poison) == Poison::None, "{} has an index or a mask that is garbage", call);
    const auto offset = static_cast<int64_t>(index.bits) * bytes;
    expect(offset + bytes <= local_.room_at(start), "{} has the index {}, which lies past its buffer", call,
           index.bits);
    const Cells lane = Cells{moved.bytes, moved.poison} + byte;
    if (is_load) {
      lane.copy_from(local_.read(start + offset, bytes, vector_function_), bytes);
      if (local_.is_unfenced(start + offset, nullptr)) lanes::set_lane(moved, byte, bytes, {0, Poison::Unfenced});
    } else {
      expect(stored.insert(index.bits).second, "a Scatter has the index {} twice", index.bits);
      local_.write(start + offset, bytes, vector_function_).copy_from(lane, bytes);
      local_.note_unfenced(start + offset, bytes, all.first);
    }
  }
  *all.target = moved;
}

}  // namespace tilefold::ascend
