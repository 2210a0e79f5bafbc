#include "engine/bands.h"

#include <algorithm>

#include "engine/call.h"
#include "engine/plan_cache.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"
#include "shape/canonical.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "tilefold/options.h"

namespace tilefold {
namespace {

constexpr int64_t kBandBytes = 64 << 10;
/// A result of fewer bands stays in cache anyway.
constexpr int64_t kMinBands = 8;
/// A thread's first band, and two that take turns.
constexpr int64_t kBandsPerThread = 3;

bool is_elementwise(const Graph& graph) {
  const auto is_plain = [](const Node& node) {
    const bool is_number = node.as<ScalarNode>() != nullptr || node.as<ConstantNode>() != nullptr;
    return is_number || node.as<InputNode>() != nullptr || node.as<MapNode>() != nullptr;
  };
  return graph.requirements().empty() && std::ranges::all_of(graph.nodes(), is_plain);
}

/// How many rows apart an element of `out` and one of the array that it overwrites can be.
std::optional<int64_t> reach_of(View array, View out, int64_t axis) {
  const int64_t own = axis - out.rank() + array.rank();
  if (own < 0 || array.shape[own] != out.shape[axis] || array.stride_bytes[own] != out.stride_bytes[axis])
    return std::nullopt;
  array.shape[own] = out.shape[axis] = 1;
  const auto [first_read, end_read] = bounds_of(array);
  const auto [first_written, end_written] = bounds_of(out);
  return (std::max(end_read - first_written, end_written - first_read) - 1) / std::abs(out.stride_bytes[axis]);
}

}  // namespace

/// The arguments of the call for one band.
struct Bands::Slices {
  Slices(const Bands& bands, int64_t band, void* memory) : result(memory, dense_like(bands.part_of(bands.out_, band))) {
    arrays.reserve(bands.arguments_.arrays.size());
    for (const View* array : bands.arguments_.arrays)
      arguments.arrays.push_back(&arrays.emplace_back(bands.part_of(*array, band)));
    arguments.scalars = bands.arguments_.scalars;
    arguments.outs.push_back(&result);
  }

  std::vector<View> arrays;
  MutableView result;
  CallArguments arguments;
};

std::shared_ptr<const Bands> Bands::for_call(const Formula& formula, const CallArguments& arguments) {
  const MutableView& out = *arguments.outs[0];
  const int64_t bytes = out.size() * bytes_of(out.dtype);
  if (arguments.outs.size() > 1 || bytes < kMinBands * kBandBytes || !is_elementwise(*formula.graph())) return nullptr;
  const Dims order = memory_order(out.shape, {&out.stride_bytes, 1});
  const int64_t axis = *std::ranges::find_if(order, [&](int64_t each) { return out.shape[each] > 1; });
  int64_t rows = ceil_div(kBandBytes, bytes / out.shape[axis]);
  for (const View* array : arguments.arrays) {
    // An array that the formula ignores need not broadcast to the result.
    if (!broadcasts_to(array->shape, out.shape)) return nullptr;
    const std::optional<int64_t> reach = may_overlap(*array, out) ? reach_of(*array, out, axis) : 0;
    if (!reach) return nullptr;
    rows = std::max(rows, *reach);
  }
  return out.shape[axis] / kMinBands < rows ? nullptr : std::make_shared<Bands>(formula, arguments, axis, rows);
}

Bands::Bands(const Formula& formula, const CallArguments& arguments, int64_t axis, int64_t band_rows)
    : arguments_(arguments), out_(*arguments.outs[0]), axis_(axis), band_rows_(band_rows) {
  const ScopedOptions alone({.threads = 1});
  whole_plan_ = plan_for(formula, Slices(*this, 0, nullptr).arguments, {});
  last_plan_ = plan_for(formula, Slices(*this, band_count() - 1, nullptr).arguments, {});
}

int64_t Bands::band_count() const { return ceil_div(out_.shape[axis_], band_rows_); }

template <class Array>
Array Bands::part_of(Array array, int64_t band) const {
  const int64_t own = axis_ - out_.rank() + array.rank();
  if (own < 0 || array.shape[own] == 1) return array;
  using Byte = std::conditional_t<std::same_as<Array, View>, const std::byte, std::byte>;
  array.data = static_cast<Byte*>(array.data) + band * band_rows_ * array.stride_bytes[own];
  array.shape[own] = std::min(band_rows_, array.shape[own] - band * band_rows_);
  return array;
}

void Bands::compute(int64_t band, void* memory) const {
  const Slices slices(*this, band, memory);
  Call(band + 1 < band_count() ? whole_plan_ : last_plan_, slices.arguments).run(&memory);
}

void Bands::copy_back(int64_t band, void* memory) const {
  const MutableView target = part_of(out_, band);
  copy_elements({memory, dense_like(target)}, target);
}

void Bands::run(int64_t threads) const {
  const int64_t runs = std::clamp<int64_t>(band_count() / (2 * kBandsPerThread), 1, threads);
  const int64_t band_bytes = ceil_align(part_of(out_, 0).size() * bytes_of(out_.dtype), 64);
  const std::shared_ptr<void> memory = allocate(runs * kBandsPerThread * band_bytes);
  const auto first_of = [&](int64_t run) { return band_count() * run / runs; };
  const auto place = [&](int64_t run, int64_t band) {
    const int64_t slot = band == first_of(run) ? 2 : band % 2;
    return static_cast<std::byte*>(memory.get()) + (run * kBandsPerThread + slot) * band_bytes;
  };
  parallel_for(runs, threads, [&](int64_t run) {
    for (int64_t band = first_of(run); band < first_of(run + 1); ++band) {
      compute(band, place(run, band));
      if (band > first_of(run) + 1) copy_back(band - 1, place(run, band - 1));
    }
  });
  parallel_for(runs, threads, [&](int64_t run) {
    for (const int64_t band : {first_of(run), first_of(run + 1) - 1}) copy_back(band, place(run, band));
  });
}

}  // namespace tilefold
