// The model of a GPU catches what it promises to, in kernels with a fault planted and in ours with a barrier removed.

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/launcher.h"
#include "backend/cuda/limits.h"
#include "backend/cuda/sim/model.h"
#include "backend/plan/advisor.h"
#include "engine/plan.h"
#include "tilefold/tilefold.h"
#include "transforms/lower.h"

namespace tilefold::cuda {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Runs one cluster. Each block has 1 KiB of shared memory, `s`, and there is as much
/// global memory, `g`. Gives the first word of that.
std::function<int32_t()> planted(const std::string& body, int64_t blocks = 1) {
  const std::string text = R"(#include "kernels.h"
      namespace tilefold::gpu::tilefold_kernels {
      struct Words { int64_t address; };
      __global__ void run(const Words words) {
        int32_t* const s = reinterpret_cast<int32_t*>(block_memory);
        int32_t* const g = pointer<int32_t>(words.address);
        const int32_t t = threadIdx.x;)" +
                           body + "}}\n";
  const std::shared_ptr<const Module> code = model().load({text, {"run"}, kit_files()});
  return [code, blocks] {
    const std::shared_ptr<void> memory = model().allocate(1024, nullptr);
    code->launch(0, {blocks, kGpuThreads, 1024, blocks}, std::array{reinterpret_cast<int64_t>(memory.get())}, nullptr);
    return *static_cast<int32_t*>(memory.get());
  };
}

TEST(CudaModel, CatchesFaultsOfClusters) {
  const std::string stored = "write(s + t, t + 7 * int32_t(blockIdx.x)); ";
  const std::string visit = "const int32_t seen = read_from_block(s + t, 1); ";
  EXPECT_EQ(planted(stored + "sync_cluster(); " + visit + "sync_cluster(); write(g + t, seen);", 2)(), 7);
  for (const auto& [body, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {stored + "__syncthreads(); " + visit + "sync_cluster();", "had not stored before the cluster's barrier"},
           {stored + "sync_cluster(); " + visit, "may end while its cluster reads"},
           {"if (blockIdx.x == 0) sync_cluster();", "which others never reach"},
           {"while (load_acquire(pointer<uint32_t>(words.address)) != 1) {}",
            "waits for a block that has not started"}}) {
    EXPECT_THAT(planted(body, 2), ThrowsMessage<DeviceFault>(HasSubstr(message)));
  }
}

TEST(CudaModel, CatchesPlantedFaults) {
  for (const auto& [body, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"write(g + t + 1, t);", "stores 4 bytes outside any allocation"},
           {"read<int32_t>(g + t - 1);", "loads 4 bytes outside any allocation"},
           {"read<Vector<int32_t, 4>>(g + 1);", "no multiple of 16"},
           {"write(s + t + 1, t);", "shared memory up to byte 1028"},
           {"read<int32_t>(s + t);", "none has stored"},
           {"write(s, t);", "another has stored with no barrier"},
           {"write(s + t, t); __syncthreads(); write(s + t, read<int32_t>(s + (t ^ 32)));", "with no barrier"},
           {"if (t < 32) __syncthreads();", "a barrier that the other never reaches"},
           {"if (t % 2 == 0) shuffled(t, 0);", "a shuffle or a barrier that others never reach"}}) {
    EXPECT_THAT(planted(body), ThrowsMessage<DeviceFault>(HasSubstr(message))) << body;
  }
  EXPECT_EQ(planted("write(s + t, shuffled(t, 37)); __syncthreads(); write(g + t, read<int32_t>(s + 255 - t));")(),
            229);
}

TEST(CudaModel, RunsThreadsInVariedOrders) {
  const auto last_writer = planted("write(g, t);");
  std::set<int32_t> seen;
  for (int run = 0; run < 20; ++run) seen.insert(last_writer());
  EXPECT_GT(seen.size(), 10);
}

/// The model, with the nth barrier of each unit and its headers taken out.
class WithoutBarrier final : public Gpu {
 public:
  explicit WithoutBarrier(int nth) : nth_(nth) {}

  bool has_removed() const { return has_removed_; }

  std::string name() const override { return fmt::format("without barrier {}", nth_); }
  std::shared_ptr<const Module> load(const Unit& whole) override {
    constexpr std::string_view kBarrier = "__syncthreads();";
    Unit unit = whole;
    int count = 0;
    for (std::string* text : {&unit.headers.at("team.h"), &unit.headers.at("scan.h"), &unit.text}) {
      for (size_t at = text->find(kBarrier); at != std::string::npos; at = text->find(kBarrier, at + 1)) {
        if (count++ == nth_) text->erase(at, kBarrier.size());
      }
    }
    has_removed_ = has_removed_ || count > nth_;
    return model().load(unit);
  }
  std::shared_ptr<void> allocate(int64_t bytes, Stream stream) override { return model().allocate(bytes, stream); }
  void zero(void* address, int64_t bytes, Stream stream) override { model().zero(address, bytes, stream); }
  void upload(void* to, const void* from, int64_t bytes, Stream stream) override {
    model().upload(to, from, bytes, stream);
  }
  void download(void* to, const void* from, int64_t bytes, Stream stream) override {
    model().download(to, from, bytes, stream);
  }

 private:
  int nth_;
  bool has_removed_ = false;
};

/// For a formula whose result has the shape of its operand.
void run_on(Gpu& gpu, const Dims& shape, const std::function<Tensor(const Tensor&)>& formula) {
  std::vector<float> x(checked_product(shape), 1);
  std::vector<float> y(x.size());
  const View view(x, shape);
  Trace trace("formula");
  const Tensors results = {formula(trace.input("x", view))};
  const Graph graph = lower(std::move(trace).finish(results));
  CallArguments arguments;
  arguments.arrays.push_back(&view);
  const Binding binding = checked_binding(graph, arguments);
  const Program program = program_for(graph, binding, arguments, kGpuFusionLimits);
  Advisor advisor({}, 0);
  const std::array<void*, 2> buffers = {x.data(), y.data()};
  launcher_for(program, Job(program, {graph, binding, kGpuFusionLimits}, Platform::named("h100"), {}, advisor), gpu)
      ->run({buffers.data(), scalars_of(program, {}).data()});
}

void run_scans(Gpu& gpu) {
  for (const Dims& shape : {Dims{2, 9000}, Dims{1, 300'000}})
    run_on(gpu, shape, [](const Tensor& x) { return cumsum(x, {1}); });
}

void run_softmax(Gpu& gpu) {
  run_on(gpu, {2000, 100}, [](const Tensor& x) { return softmax(x, {1}); });
}

TEST(CudaModel, CatchesTheLossOfAnyBarrierInOurKernels) {
  // Two in the teams' exchange, and two in the kernel that hands a scan's carry on.
  constexpr int kInHeaders = 4;
  run_scans(model());
  run_softmax(model());
  int caught = 0;
  for (;; ++caught) {
    WithoutBarrier gpu(caught);
    try {
      caught < kInHeaders ? run_scans(gpu) : run_softmax(gpu);
    } catch (const DeviceFault& fault) {
      EXPECT_THAT(fault.what(), HasSubstr("shared memory"));
      continue;
    }
    EXPECT_FALSE(gpu.has_removed()) << "barrier " << caught;
    break;
  }
  EXPECT_GE(caught, kInHeaders + 3);
}

}  // namespace
}  // namespace tilefold::cuda
