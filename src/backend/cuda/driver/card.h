#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/cuda/driver/driver.h"
#include "backend/cuda/driver/nvrtc.h"
#include "backend/cuda/gpu.h"
#include "tilefold/platform.h"

namespace tilefold::cuda {

/// A GPU, in the primary context that other libraries use too.
class Card final : public Gpu {
 public:
  /// The card lives as long as the process. Throws a DeviceError that says what is missing.
  static Card& get(int ordinal);
  /// Returns the unused memory in every card's pool to the driver.
  static void release_spare_memory();
  /// Waits until everything that was passed to `release_after` has been dropped.
  static void finish_releases();

  Card(const Driver& driver, int ordinal);

  /// Drops `held` on another thread, once the work now queued on the stream is done. If the driver cannot say when that
  /// is, `held` is kept for ever.
  void release_after(Stream stream, std::shared_ptr<void> held);

  std::string name() const override;
  Platform platform() const override { return platform_; }
  void finish(Stream stream) const override;
  void order(Stream earlier, Stream later) const override;
  /// A module is never unloaded, since its kernels may be running, or be part of a captured graph.
  std::shared_ptr<const Module> load(const Unit& unit) override;
  std::shared_ptr<void> allocate(int64_t bytes, Stream stream) override;
  void zero(void* address, int64_t bytes, Stream stream) override;
  void upload(void* to, const void* from, int64_t bytes, Stream stream) override;
  void expect_no_capture(Stream stream, std::string_view action) const override;
  void download(void* to, const void* from, int64_t bytes, Stream stream) override;

 private:
  class Loaded;
  struct Held {
    Handle event = nullptr;
    std::shared_ptr<void> owner;
  };

  static std::vector<Card*> all();
  int handle() const;
  int attribute(int which) const;
  /// Such as 90 for sm_90. Throws a DeviceError if it is too old.
  int find_architecture() const;
  std::string product_name() const;
  CurrentContext enter() const { return {driver_, context_}; }
  /// Runs `action` in the card's context and ignores errors. For destructors, which may run after the driver has gone.
  template <class Action>
  void quietly(const Action& action) const {
    Handle left = nullptr;
    if (driver_.push_context(context_) != 0) return;
    action();
    driver_.pop_context(&left);
  }
  void release_held();

  const Driver& driver_;
  int ordinal_;
  int architecture_;
  Nvrtc nvrtc_;
  Platform platform_;
  Handle context_ = nullptr;
  Handle pool_ = nullptr;

  pid_t process_;  ///< The owner. A forked child cannot use the card, and has no releasing thread.
  std::mutex mutex_;
  std::condition_variable has_released_;
  std::map<std::string, std::shared_ptr<const Module>> modules_;
  std::deque<Held> held_;
  std::vector<std::shared_ptr<void>> kept_;
  bool is_releasing_ = false;
};

}  // namespace tilefold::cuda
