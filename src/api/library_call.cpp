#include "api/library_call.h"

#include <fmt/format.h>

#include "runtime/shared_cache.h"

namespace tilefold {

std::vector<Array> library_call(std::string_view name, std::string_view form, const DynamicFused::Body& body,
                                const std::vector<Argument>& arguments, const std::optional<MutableView>& out) {
  const std::string key = fmt::format("{} {}", name, form);
  const std::shared_ptr<const DynamicFused> fused = SharedCache<DynamicFused, 256>::find_or(
      key, [&] { return std::make_shared<const DynamicFused>(body, std::string(name), Tracing::Once); });
  return (*fused)(arguments, out ? std::span(&*out, 1) : std::span<const MutableView>());
}

}  // namespace tilefold
