#include "api/library_call.h"

#include <fmt/format.h>

#include "runtime/process_lock.h"
#include "support/bounded_cache.h"

namespace tilefold {
namespace {

struct FusedFunctions {
  BoundedCache<DynamicFused> by_form{256};
};

}  // namespace

std::vector<Array> library_call(std::string_view name, std::string_view form, const DynamicFused::Body& body,
                                const std::vector<Argument>& arguments, const std::optional<MutableView>& out) {
  const std::string key = fmt::format("{} {}", name, form);
  std::shared_ptr<const DynamicFused> fused;
  {
    const auto guard = lock(Shared::Plans);
    BoundedCache<DynamicFused>& cache = process_wide<FusedFunctions>().by_form;
    fused = cache.find(key);
    if (!fused) fused = cache.insert(key, std::make_shared<const DynamicFused>(body, std::string(name), Tracing::Once));
  }
  return (*fused)(arguments, out ? std::span(&*out, 1) : std::span<const MutableView>());
}

}  // namespace tilefold
