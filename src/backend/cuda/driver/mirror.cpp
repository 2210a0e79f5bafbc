#include "backend/cuda/driver/mirror.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/plan/stage.h"
#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/arithmetic.h"

namespace tilefold::cuda {

Mirror::Mirror(Gpu& gpu, const std::vector<Buffer>& arrays, void* const* host)
    : gpu_(gpu), arrays_(arrays), host_(host), addresses_(arrays.size()) {
  std::vector<std::pair<std::pair<intptr_t, intptr_t>, size_t>> spans;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].spec.size() > 0) spans.emplace_back(bounds_of({host[i], arrays[i].spec}), i);
  }
  std::ranges::sort(spans);
  for (size_t next = 0; next < spans.size();) {
    const size_t first = next;
    const intptr_t begin = floor_align(spans[first].first.first, kGpuVectorBytes);
    intptr_t end = spans[first].first.second;
    for (; next < spans.size() && spans[next].first.first < end; ++next) end = std::max(end, spans[next].first.second);
    auto* const copy = static_cast<std::byte*>(memory_.emplace_back(gpu.allocate(end - begin, nullptr)).get());
    for (const auto& [bounds, i] : std::span(spans).subspan(first, next - first)) {
      addresses_[i] = copy + (reinterpret_cast<intptr_t>(host[i]) - begin);
      if (arrays[i].kind == Buffer::Kind::Input)
        gpu.upload(copy + (bounds.first - begin), std::bit_cast<void*>(bounds.first), bounds.second - bounds.first,
                   nullptr);
    }
  }
}

void Mirror::fetch_outputs() const {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Spec& spec = arrays_[i].spec;
    if (arrays_[i].kind != Buffer::Kind::Output || spec.size() == 0) continue;
    const auto [begin, end] = bounds_of({addresses_[i], spec});
    const std::shared_ptr<void> fetched = allocate(end - begin);
    gpu_.download(fetched.get(), std::bit_cast<void*>(begin), end - begin, nullptr);
    copy_elements({static_cast<std::byte*>(fetched.get()) + (reinterpret_cast<intptr_t>(addresses_[i]) - begin), spec},
                  {host_[i], spec});
  }
}

}  // namespace tilefold::cuda
