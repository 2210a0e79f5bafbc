#include "engine/plan.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cpu/code_cache.h"
#include "backend/cpu/cpu.h"
#include "backend/interp/interp.h"
#include "fusion/lower.h"
#include "graph/reductions.h"
#include "layout/memory.h"
#include "runtime/allocator.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/bounded_cache.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/cache.h"

namespace tilefold {
namespace {

constexpr size_t kMostKernels = 512;
constexpr size_t kMostPlans = 2048;

struct Caches {
  BoundedCache<Kernel> kernels{kMostKernels};
  BoundedCache<Plan> plans{kMostPlans};
};

/// The bytes that tell one plan from another, gathered without allocating.
class PlanKey {
 public:
  PlanKey(const Request& request, const Settings& settings) {  // NOLINT(*-member-init): only `size_` bytes are read.
    append(&request.signature, sizeof(Signature));
    const Platform& platform = settings.platform;
    const std::array<int64_t, kNumbers> numbers = {settings.threads,
                                                   static_cast<int64_t>(settings.backend),
                                                   settings.leaf_steps.value_or(0),
                                                   platform.cores,
                                                   platform.local_bytes,
                                                   platform.block_bytes,
                                                   platform.cache_line_bytes,
                                                   platform.vector_bytes,
                                                   platform.min_core_bytes,
                                                   request.out != nullptr ? request.out->rank() : -1};
    append(numbers.data(), sizeof(numbers));
    for (const Spec* spec : {request.x, request.where, request.unless, request.out}) {
      if (spec == nullptr) continue;
      for (const int64_t extent : spec->shape) append(&extent, sizeof(extent));
      for (const int64_t stride : spec->stride_bytes) append(&stride, sizeof(stride));
    }
  }

  std::string_view bytes() const { return {bytes_.data(), size_}; }

 private:
  static constexpr size_t kNumbers = 10;

  void append(const void* data, size_t bytes) {
    std::memcpy(&bytes_[size_], data, bytes);
    size_ += bytes;
  }

  size_t size_ = 0;
  std::array<char, sizeof(Signature) + kNumbers * sizeof(int64_t) + 4 * sizeof(Spec)> bytes_;
};

/// `make` runs without the lock, since it may compile.
template <class T, class Make>
std::shared_ptr<const T> cached(BoundedCache<T> Caches::* cache, std::string_view key, const Make& make) {
  {
    const auto guard = lock(Shared::Plans);
    if (auto hit = (process_wide<Caches>().*cache).find(key)) return hit;
  }
  auto made = std::make_shared<const T>(make());
  const auto guard = lock(Shared::Plans);
  return (process_wide<Caches>().*cache).insert(key, std::move(made));
}

std::shared_ptr<const Kernel> kernel_for(const Signature& signature) {
  return cached(&Caches::kernels, {reinterpret_cast<const char*>(&signature), sizeof(signature)}, [&] {
    const Graph graph = reduction_graph(signature);
    dump("graph", [&] { return graph.to_string(); });
    Kernel kernel = lower(graph);
    dump("kernel", [&] { return kernel.to_string(); });
    return kernel;
  });
}

std::vector<Spec> checked_inputs(const Request& request, const Kernel& kernel) {
  request.x->check();
  std::vector<Spec> inputs = {*request.x};
  for (const Spec* mask : {request.where, request.unless}) {
    if (mask == nullptr) continue;
    mask->check();
    if (!broadcasts_to(mask->shape, request.x->shape)) {
      fail<ValueError>("{} has shape {}, which does not broadcast to the input's {}",
                       kernel.operands[inputs.size()].name, tuple_text(mask->shape), tuple_text(request.x->shape));
    }
    inputs.push_back(*mask);
  }
  while (!kernel.operands[inputs.size()].is_output) inputs.emplace_back(kernel.operands[inputs.size()].dtype, Dims());
  return inputs;
}

void check_out(const Spec& out, const Spec& result) {
  out.check();
  if (out.shape != result.shape)
    fail<ValueError>("out has shape {}; expected {}", tuple_text(out.shape), tuple_text(result.shape));
  if (may_overlap_itself(out)) {
    fail<ValueError>("out has elements that overlap: its shape is {} and its strides are {}", tuple_text(out.shape),
                     tuple_text(out.stride_bytes));
  }
}

std::unique_ptr<Executable> prepare(const Problem& problem, const Settings& settings) {
  if (problem.layout.emptiness == Emptiness::EmptyA) return nullptr;
  switch (settings.backend) {
    case Backend::Interp: return interp::prepare(problem);
    case Backend::Cpu: {
      const Tiling tiling = tile_for_cpu(problem, settings.platform);
      dump("tiling", [&] {
        return fmt::format("{} {}; {}", problem.layout.pattern(), tiling.to_string(), problem.order.to_string());
      });
      return cpu::prepare(problem, tiling, settings.threads);
    }
  }
  unreachable();
}

}  // namespace

Request request_of(Reduction reduction, const Spec& x, const ReduceArgs& args) {
  const auto spec_of = [](const auto& view) -> const Spec* { return view ? &*view : nullptr; };
  return {signature_of(reduction, x, args), &x, spec_of(args.where), spec_of(args.unless), spec_of(args.out)};
}

BoundRequest bind_request(const Request& request, const Settings& settings) {
  const std::shared_ptr<const Kernel> kernel = kernel_for(request.signature);
  std::vector<Spec> operands = checked_inputs(request, *kernel);
  const Dims& shape = request.x->shape;
  Spec result = natural_output(*kernel, kernel->operands.back(), shape, operands);
  if (request.out != nullptr) {
    check_out(*request.out, result);
    result = *request.out;
  }
  operands.push_back(result);
  Problem problem = bind_kernel(kernel, shape, operands, settings.leaf_steps);
  if (problem.layout.reduced_count == 0 && request.signature.needs_elements()) {
    fail<ValueError>("the axes {} of shape {} have no elements, and there is no identity{}",
                     tuple_text(list_of(kernel->reduced)), tuple_text(shape),
                     info_of(request.signature.reduction).takes_initial() ? "; give `initial`" : "");
  }
  return {std::move(problem), result};
}

std::shared_ptr<const Plan> plan_for(const Request& request) {
  const Settings& settings = current_settings();
  return cached(&Caches::plans, PlanKey(request, settings).bytes(), [&] {
    const BoundRequest bound = bind_request(request, settings);
    return Plan{bound.problem.kernel, prepare(bound.problem, settings), bound.result};
  });
}

CacheInfo cache_info() {
  const cpu::CodeCounts counts = cpu::code_counts();
  const auto guard = lock(Shared::Plans);
  return {counts.compilations, counts.disk_hits, process_wide<Caches>().plans.size(),
          DiskCache::from_environment().directory()};
}

void clear_cache() {
  {
    const auto guard = lock(Shared::Plans);
    process_wide<Caches>() = Caches();
  }
  cpu::forget_code();
  release_spare_memory();
}

}  // namespace tilefold
