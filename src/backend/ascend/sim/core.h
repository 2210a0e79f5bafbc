#pragma once

#include <optional>

#include "backend/ascend/sim/copies.h"
#include "backend/ascend/sim/cube.h"
#include "backend/ascend/sim/lanes.h"
#include "backend/ascend/sim/queues.h"
#include "backend/ascend/sim/schedule.h"
#include "backend/ascend/sim/tensor_unit.h"
#include "tilefold/platform.h"

namespace tilefold::ascend {

/// One vector core or Cube core, for one launch. It checks that each call is made inside or outside a vector function,
/// as it must.
class Core final : public ascend_sim::Core {
 public:
  using Access = ascend_sim::Access;
  using Lanes = ascend_sim::Lanes;
  using Register = ascend_sim::Register;

  /// It keeps `running` pointing to itself whenever it has its turn.
  Core(CoreId id, const Platform& platform, GlobalMemory& global, Schedule& schedule, Core*& running);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() { running_ = nullptr; }

  /// Throws if the kernel has left anything unpaired.
  CoreCounters finish();

  int64_t index() const override { return id_.index(); }
  int64_t count() const override { return schedule_.blocks(); }
  int64_t sub_block() const override { return counters_.sub_block; }
  bool is_cube() const override { return cube_.has_value(); }
  ascend_sim::Cube& cube() override;
  ascend_sim::TensorUnit& tensors() override { return on_vector_core("a vector call").tensors_; }
  bool& keeps_infinities() override { return keeps_infinities_; }

  uint8_t* allocate(uint64_t bytes) override;
  void release_all() override;
  int make_queue(bool is_input, int depth, int buffers, uint64_t bytes) override;
  uint8_t* alloc_tensor(int queue) override { return queue_at(queue).alloc_tensor(pipes_); }
  void enqueue(int queue, const void* tensor) override { queue_at(queue).enqueue(tensor, pipes_); }
  uint8_t* dequeue(int queue) override { return queue_at(queue).dequeue(pipes_); }
  void free_tensor(int queue, const void* tensor) override { queue_at(queue).free_tensor(tensor, pipes_); }

  void transfer(const ascend_sim::Transfer& transfer) override { on_vector_core("a copy").copies_.transfer(transfer); }
  void set_loop_mode(bool is_load, const ascend_sim::LoopMode* mode) override {
    in_shell("SetLoopModePara").copies_.set_loop_mode(is_load, mode);
  }

  void set_flag(Pipe from, Pipe to, int id) override { in_shell("SetFlag").pipes_.set_flag(from, to, id); }
  void wait_flag(Pipe from, Pipe to, int id) override { in_shell("WaitFlag").pipes_.wait_flag(from, to, id); }
  void lock(Pipe pipe, int id) override { in_shell("Lock").pipes_.lock(pipe, id); }
  void unlock(Pipe pipe, int id) override { in_shell("Unlock").pipes_.unlock(pipe, id); }
  void barrier(Pipe pipe) override { in_shell("PipeBarrier").pipes_.barrier(pipe); }
  void sync_all(bool includes_cubes) override;
  void set_cross_flag(Pipe pipe, int id) override;
  void wait_cross_flag(Pipe pipe, int id) override;
  void read_scalar(void* value, const void* address, int bytes) override;
  void write_scalar(void* address, const void* value, int bytes) override;

  void enter_vector_function() override;
  void leave_vector_function() override;
  void declare_register() override;
  void fence_stores() override;
  void load(Register& target, const void* address, Access access) override;
  void store(void* address, const Register& source, const Register* mask, Access access) override;
  void move_by_index(const Lanes& all, void* base, bool is_load) override;
  void make_mask(Register& mask, int lane_bytes, uint32_t count, int step) override {
    run(lanes::make_mask, mask, lane_bytes, count, step);
  }
  void compute(ascend_sim::Operation operation, const Lanes& all) override {
    run(lanes::compute, operation, all);
    counters_.vector_operations += all.instructions - 1;
  }
  void compare(ascend_sim::Comparison comparison, const Lanes& all) override { run(lanes::compare, comparison, all); }
  void select(const Lanes& all) override { run(lanes::select, all); }
  void count_up(const Lanes& all) override { run(lanes::count_up, all); }
  void broadcast(const Lanes& all, bool is_highest) override { run(lanes::broadcast, all, is_highest); }
  void gather(const Lanes& all) override { run(lanes::gather, all); }
  void interleave(const Lanes& all, Register& upper, bool is_inverse) override {
    run(lanes::interleave, all, upper, is_inverse);
  }
  void reduce(ascend_sim::Reduction reduction, const Lanes& all, int run_bytes) override {
    run(lanes::reduce, reduction, all, run_bytes);
  }
  void cast(const Lanes& all, ascend_sim::Type from, int part, bool saturates) override {
    run(lanes::cast, all, from, part, saturates);
  }
  void refuse(const char* reason) override { throw DeviceFault(reason); }

 private:
  Core& in_shell(std::string_view call);
  Core& on_vector_core(std::string_view call);
  Queue& queue_at(int queue);
  void count_vector_operation();

  template <class Operation, class... Arguments>
  void run(Operation operation, Arguments&... arguments) {
    count_vector_operation();
    operation(arguments...);
  }

  CoreId id_;
  Schedule& schedule_;
  Core*& running_;
  bool keeps_infinities_ = false;
  CoreCounters counters_;
  Pipes pipes_;
  LocalMemory local_;
  CopyEngine copies_;
  TensorUnit tensors_;
  std::optional<Cube> cube_;
  std::vector<Queue> queues_;
  int first_queue_ = 0;  ///< Earlier queues were made before the last Reset.
  bool is_in_vector_function_ = false;
  Tick vector_function_;
};

}  // namespace tilefold::ascend
