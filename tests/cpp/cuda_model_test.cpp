// The model of a GPU catches what it promises to, in kernels with a fault planted and in ours with a barrier removed.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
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
  const std::vector<std::pair<std::string, const char*>> faults = {
      {stored + "__syncthreads(); " + visit + "sync_cluster();", "had not stored before the cluster's barrier"},
      {stored + "sync_cluster(); " + visit, "may end while its cluster reads"},
      {"if (blockIdx.x == 0) sync_cluster();", "which others never reach"},
      {"while (load_acquire(pointer<uint32_t>(words.address)) != 1) {}", "waits for a block that has not started"}};
  for (const auto& [body, message] : faults) {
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
           {"if (t % 2 == 0) from_lane(t, 0);", "a shuffle or a barrier that others never reach"}}) {
    EXPECT_THAT(planted(body), ThrowsMessage<DeviceFault>(HasSubstr(message))) << body;
  }
  EXPECT_EQ(planted("write(s + t, from_lane(t, 37)); __syncthreads(); write(g + t, read<int32_t>(s + 255 - t));")(),
            229);
}

TEST(CudaModel, RunsThreadsInVariedOrders) {
  const auto last_writer = planted("write(g, t);");
  std::set<int32_t> seen;
  for (int run = 0; run < 20; ++run) seen.insert(last_writer());
  EXPECT_GT(seen.size(), 10);
}

/// The model, with the nth barrier of a header taken out. An empty name stands for the unit's own text.
class WithoutBarrier final : public Gpu {
 public:
  WithoutBarrier(std::string header, int nth) : header_(std::move(header)), nth_(nth) {}

  std::string name() const override { return fmt::format("without barrier {} of '{}'", nth_, header_); }
  std::shared_ptr<const Module> load(const Unit& whole) override {
    constexpr std::string_view kBarrier = "__syncthreads()";
    Unit unit = whole;
    std::string& text = header_.empty() ? unit.text : unit.headers.at(header_);
    size_t at = text.find(kBarrier);
    for (int skipped = 0; skipped < nth_; ++skipped) at = text.find(kBarrier, at + 1);
    text.erase(at, kBarrier.size());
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
  std::string header_;
  int nth_;
};

/// For a formula whose result has the shape of its operand.
void run_on(Gpu& gpu, const Dims& shape, const std::function<Tensor(const Tensor&)>& formula) {
  std::vector<float> x(checked_product(shape));
  // A sort stores only what is out of order.
  std::iota(x.rbegin(), x.rend(), 0.0F);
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

TEST(CudaModel, CatchesTheLossOfABarrierInOurKernels) {
  struct Case {
    std::string header;
    std::vector<int> barriers;
    Dims shape;
    std::function<Tensor(const Tensor&)> formula;
  };
  const auto along_rows = [](const Tensor& x) { return cumsum(x, {1}); };
  const auto nested = [](const Tensor& x) {
    return x - sum(max(x, {.axis = 2, .keepdims = true}), {.axis = 1, .keepdims = true});
  };
  for (const Case& own :
       std::initializer_list<Case>{{"team.h", {0}, {200, 4096}, along_rows},
                                   {"team.h", {2}, {200, 4096}, [](const Tensor& x) { return softmax(x, {1}); }},
                                   {"chain.h", {0, 1}, {1, 300'000}, along_rows},
                                   {"scan.h", {0}, {100'000, 2}, [](const Tensor& x) { return cumsum(x, {0}); }},
                                   {"team.h", {1}, {100'000, 2}, [](const Tensor& x) { return cumsum(x, {0}); }},
                                   {"sort.h", {0, 1}, {2, 1000}, [](const Tensor& x) { return sort(x, {}); }},
                                   {"", {0}, {2000, 10, 10}, nested}}) {
    run_on(model(), own.shape, own.formula);
    for (const int nth : own.barriers) {
      WithoutBarrier gpu(own.header, nth);
      EXPECT_THAT([&] { run_on(gpu, own.shape, own.formula); }, ThrowsMessage<DeviceFault>(HasSubstr("shared memory")))
          << gpu.name();
    }
  }
}

}  // namespace
}  // namespace tilefold::cuda
