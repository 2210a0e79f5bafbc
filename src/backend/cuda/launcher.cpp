#include "backend/cuda/launcher.h"

#include <map>

#include "backend/cuda/codegen/body_source.h"
#include "backend/cuda/codegen/kernel_source.h"
#include "backend/cuda/driver/mirror.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "support/environment.h"
#include "support/small_vector.h"

namespace tilefold::cuda {
namespace {

struct Modules {
  BoundedCache<Module> by_source{1024};
};

std::shared_ptr<const Module> module_for(Gpu& gpu, const Unit& unit) {
  const std::string key = gpu.name() + fingerprint(unit.text);
  if (const auto guard = lock(Shared::Code); auto cached = process_wide<Modules>().by_source.find(key)) return cached;
  dump("cuda", [&] { return unit.text; });
  std::shared_ptr<const Module> loaded = gpu.load(unit);
  const auto guard = lock(Shared::Code);
  return process_wide<Modules>().by_source.insert(key, std::move(loaded));
}

class Launcher final : public Executable {
 public:
  Launcher(const Program& program, Job job, Gpu& gpu) : job_(std::move(job)), gpu_(gpu), variants_(job_.parts.size()) {
    for (const Buffer& buffer : program.buffers) {
      if (buffer.kind != Buffer::Kind::Temporary) arrays_.push_back(buffer);
    }
  }

  void run(const Frame& frame) const override {
    if (frame.device.is_cuda()) return launch(frame.buffers, frame.scalars, frame.device);
    const Mirror mirror(gpu_, arrays_, frame.buffers);
    launch(mirror.addresses().data(), frame.scalars, {});
    if (frame.mode != RunMode::DryRun) mirror.fetch_outputs();
  }

 private:
  void launch(void* const* buffers, const uint64_t* scalars, const Device& device) const {
    Stream stream = device.stream;
    if (!job_.checked.empty()) gpu_.expect_no_capture(stream, "waits to check its data");
    const std::shared_ptr<void> workspace =
        job_.workspace_bytes.hint() > 0 ? gpu_.allocate_on(device, job_.workspace_bytes.hint()) : nullptr;
    const auto resolved = [&](const Word& word) {
      if (word.plus == Word::Plus::Nothing) return word.value.hint();
      if (word.plus == Word::Plus::Scalar) return static_cast<int64_t>(scalars[word.index]);
      return word.value.hint() +
             reinterpret_cast<intptr_t>(word.plus == Word::Plus::Buffer ? buffers[word.index] : workspace.get());
    };
    if (!job_.checked.empty()) gpu_.zero(workspace.get(), kFailureBytes * std::ssize(job_.checked), stream);
    for (size_t i = 0; i < job_.parts.size(); ++i) {
      const Job::Part& part = job_.parts[i];
      if (part.launches.empty()) continue;
      const Module& code = variant(i, accesses_of(part, std::ref(resolved)));
      for (const Launch& each : part.launches) {
        SmallVector<int64_t, 512> words;
        for (const Launch::Field& field : each.fields) {
          for (const Word& word : field.words) words.push_back(resolved(word));
        }
        if (const int64_t bytes = each.cleared_bytes.hint(); bytes > 0)
          gpu_.zero(static_cast<std::byte*>(workspace.get()) + each.cleared_offset.hint(), bytes, stream);
        code.launch(each.entry, each.size(), {words.begin(), words.end()}, stream);
      }
    }
    if (!job_.checked.empty()) report_failures(workspace.get(), stream);
  }

  void report_failures(const void* workspace, Stream stream) const {
    std::vector<Failures> failures(job_.checked.size());
    gpu_.download(failures.data(), workspace, kFailureBytes * std::ssize(failures), stream);
    for (size_t i = 0; i < failures.size(); ++i) {
      if ((failures[i].checks >> Failures::kBadLabel) != 0)
        job_.checked[i]->as<ScatterStage>()->check_label(failures[i].largest_label);
      job_.checked[i]->report(failures[i].checks);
    }
  }

  /// The code of one part for these accesses. They depend on the arrays' alignment, which only a call knows.
  const Module& variant(size_t part, const std::vector<Access>& accesses) const {
    {
      const auto guard = lock(Shared::Code);
      if (const auto cached = variants_[part].find(accesses); cached != variants_[part].end()) return *cached->second;
    }
    const std::shared_ptr<const Module> code = module_for(gpu_, unit_of(job_.parts[part], accesses));
    const auto guard = lock(Shared::Code);
    return *variants_[part].emplace(accesses, code).first->second;
  }

  Job job_;
  Gpu& gpu_;
  std::vector<Buffer> arrays_;  ///< The inputs and outputs.
  mutable std::vector<std::map<std::vector<Access>, std::shared_ptr<const Module>>> variants_;
};

}  // namespace

std::unique_ptr<Executable> launcher_for(const Program& program, const Job& job, Gpu& gpu) {
  expect_cuda_bodies(program);
  return std::make_unique<Launcher>(program, job, gpu);
}

void forget_modules() {
  const auto guard = lock(Shared::Code);
  process_wide<Modules>().by_source.clear();
}

}  // namespace tilefold::cuda
