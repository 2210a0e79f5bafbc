#include "backend/cuda/sim/model.h"

#include <cstring>
#include <mutex>

#include "backend/cuda/sim/grid.h"
#include "backend/source/host_library.h"
#include "runtime/disk_cache.h"
#include "runtime/float_mode.h"

namespace tilefold::cuda {
namespace {

HostBuild build_of(const Unit& unit) {
  HostBuild build{unit.headers,
                  embedded_under("device/cuda/model/"),
                  "cuda_sim_*; block_memory;",
                  {"-Og", "-include", "cuda_sim/language.h", "unit.cpp"}};
  std::string& text = build.project["unit.cpp"] = unit.text;
  text += "namespace tilefold::gpu::tilefold_kernels {\n";
  for (const std::string& function : unit.functions) text += "CUDA_SIM_ENTRY(" + function + ")\n";
  text += "}\n";
  return build;
}

class ModelModule final : public Module {
 public:
  ModelModule(const Unit& unit, const HostBuild& build, const Allocations& allocations)
      : library_(code_from_disk_or(build.key(), [&] { return build.compile(); })),
        machine_(static_cast<cuda_sim::Machine**>(library_.symbol("cuda_sim_machine"))),
        shared_(static_cast<std::byte*>(library_.symbol("block_memory"))),
        allocations_(allocations) {
    for (const std::string& function : unit.functions)
      entries_.push_back(reinterpret_cast<Grid::Entry>(library_.symbol("cuda_sim_" + function)));
  }

  void launch(int64_t function, const LaunchSize& size, std::span<const int64_t> words,
              Stream /*stream*/) const override {
    const DefaultFloatMode float_mode;
    const std::lock_guard turn(mutex_);
    Grid grid(allocations_.snapshot(), shared_, size);
    *machine_ = &grid;
    grid.run(entries_[function], words.data());
  }

 private:
  HostLibrary library_;
  cuda_sim::Machine** machine_;
  std::byte* shared_;
  const Allocations& allocations_;
  std::vector<Grid::Entry> entries_;
  mutable std::mutex mutex_;
};

class Model final : public Gpu {
 public:
  std::string name() const override { return "model"; }
  std::shared_ptr<const Module> load(const Unit& unit) override {
    return std::make_shared<ModelModule>(unit, build_of(unit), allocations_);
  }
  std::shared_ptr<void> allocate(int64_t bytes, Stream /*stream*/) override { return allocations_.add(bytes); }
  void zero(void* address, int64_t bytes, Stream /*stream*/) override { std::memset(address, 0, bytes); }
  void upload(void* to, const void* from, int64_t bytes, Stream /*stream*/) override { std::memcpy(to, from, bytes); }
  void download(void* to, const void* from, int64_t bytes, Stream /*stream*/) override { std::memcpy(to, from, bytes); }

 private:
  Allocations allocations_;
};

}  // namespace

Gpu& model() {
  const auto guard = lock(Shared::Code);
  return process_wide<Model>();
}

}  // namespace tilefold::cuda
