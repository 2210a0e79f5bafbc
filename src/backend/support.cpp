#include "backend/support.h"

#include <fmt/format.h>

#include <bit>
#include <optional>

#include "kernel/program.h"
#include "support/fail.h"

namespace tilefold {
namespace {

std::optional<Feature> feature_needed_by(const Stage& stage) {
  using Needed = std::optional<Feature>;
  return stage.visit([](const ScatterStage&) -> Needed { return Feature::Groups; },
                     [](const WindowStage&) -> Needed { return Feature::MovingWindows; },
                     [](const SortStage&) -> Needed { return Feature::Sorts; },
                     [](const OneOf<MapStage, FoldStage, ScanStage, CustomStage> auto&) { return Needed(); });
}

}  // namespace

FeatureInfo info_of(Feature feature) {
  switch (feature) {
    case Feature::Groups: return {"groups", "groups: {}"};
    case Feature::MovingWindows: return {"moving_windows", "moving windows: {}"};
    case Feature::Sorts: return {"sorts", "order statistics other than a few quantiles of up to 64 elements: {}"};
    case Feature::Float64: return {"float64", "float64{}"};
    case Feature::Float64Arithmetic: return {"float64_arithmetic", "arithmetic on float64"};
    case Feature::FloatBitcasts: return {"float_bitcasts", "the bits of {}"};
    case Feature::Int64Division: return {"int64_division", "division of {}"};
    case Feature::Int64Shifts: return {"int64_shifts", "shifts of {}"};
    case Feature::BackwardViews: return {"backward_views", "a view that runs backwards"};
    case Feature::NoArrays: return {"no_arrays", "a formula without an array"};
    case Feature::Gathers: return {"gathers", "indexing by an array"};
    case Feature::CommonDivisors: return {"common_divisors", "gcd and lcm"};
    case Feature::HostOnlyBodies: return {"host_only_bodies", "{}, which was given no source as {}"};
    case Feature::CheckedBodies: return {"checked_bodies", "checking {}; check its body on the host"};
    case Feature::ArraysAsScalars: return {"arrays_as_scalars", "an array as the scalar input {} of {}; pass a number"};
    case Feature::LongMaps: return {"long_maps", "a map of more than {} letters"};
  }
  unreachable();
}

std::vector<Feature> Support::missing() const {
  std::vector<Feature> features;
  for (uint64_t rest = missing_; rest != 0; rest &= rest - 1)
    features.push_back(static_cast<Feature>(std::countr_zero(rest)));
  return features;
}

void Support::check(const Program& program) const {
  for (const Kernel& kernel : program.kernels) {
    for (const auto& stage : kernel.stages) {
      if (const auto feature = feature_needed_by(*stage); feature && lacks(*feature)) refuse({*feature, stage->name});
      for (const auto& [op, feature] : {std::pair(Op::Load, Feature::Gathers), {Op::Gcd, Feature::CommonDivisors}}) {
        if (lacks(feature) && (stage->elements.body.uses(op) || stage->outputs.body.uses(op))) refuse({feature});
      }
    }
  }
}

void Support::refuse(const Refusal& refusal, std::string_view subject) const {
  const auto [name, wording] = info_of(refusal.feature);
  if (!lacks(refusal.feature)) fail<InternalError>("{} refuses {}, but does not declare that it lacks it", name_, name);
  fail<TypeError>("{} does not support {}", subject.empty() ? name_ : subject,
                  fmt::format(fmt::runtime(wording), refusal.detail, refusal.second_detail));
}

}  // namespace tilefold
