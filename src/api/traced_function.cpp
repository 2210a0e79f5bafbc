#include "api/traced_function.h"

#include <algorithm>
#include <utility>

#include "runtime/process_lock.h"

namespace tilefold {
namespace {

constexpr size_t kMaxSignatures = 256;
constexpr size_t kMaxVariants = 64;

}  // namespace

std::shared_ptr<const TracedFunction::Variants> TracedFunction::find(std::string_view signature) const {
  return recent_or<Variants>(version_, signature, [&] {
    const auto guard = lock(Shared::Plans);
    const auto found = table_.find(signature);
    return found == table_.end() ? nullptr : found->second;
  });
}

// Dropping a context may run any code, so what is forgotten outlives the lock.

void TracedFunction::remember(const CallSignature& signature, Variant variant) {
  Table forgotten;
  const std::shared_ptr<const Variants> older = find(signature.bytes());
  auto variants = std::make_shared<Variants>();
  variants->push_back(std::move(variant));
  if (older) std::copy_n(older->begin(), std::min(older->size(), kMaxVariants - 1), std::back_inserter(*variants));
  std::shared_ptr<const Variants> replaced = std::move(variants);
  const auto guard = lock(Shared::Plans);
  if (!older && table_.size() >= kMaxSignatures) forgotten.swap(table_);
  table_[std::string(signature.bytes())].swap(replaced);
  version_.renew();
}

void TracedFunction::clear() {
  Table forgotten;
  const auto guard = lock(Shared::Plans);
  forgotten.swap(table_);
  version_.renew();
}

std::vector<TracedFunction::Variant> TracedFunction::variants() const {
  const auto guard = lock(Shared::Plans);
  Variants all;
  for (const auto& entry : table_) all.insert(all.end(), entry.second->begin(), entry.second->end());
  return all;
}

}  // namespace tilefold
