#include "backend/cuda/codegen/conditions.h"

#include <numeric>

#include "backend/source/open_shapes.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

class Conditions {
 public:
  explicit Conditions(const GpuStage& stage) : stage_(stage) {}

  /// These mirror GpuStage::access.
  void add_access(int64_t operand, Access access) {
    const int64_t bytes = bytes_of(stage_.operands[operand].dtype);
    const Extent offset = stage_.operands[operand].offset();
    if (access == Access::Crosswise) {
      add_multiple(offset, stage_.cross_steps * bytes);
      add_multiple(stage_.extent_of(stage_.reduced[0]), stage_.cross_steps);
      for (const Axis& axis : stage_.kept) add_multiple(stage_.stride_of(axis, operand), stage_.cross_steps * bytes);
    }
    if (access != Access::Dense && access != Access::Reversed) return;
    const int64_t alignment = std::min(stage_.lanes * bytes, kGpuVectorBytes);
    add_multiple(offset + (access == Access::Reversed ? bytes : 0), alignment);
    for (const Axis& axis : concat(stage_.kept, stage_.reduced)) {
      if (axis.source == stage_.vector_axis().source || axis.extent == 1) continue;
      const Extent stride = stage_.stride_of(axis, operand);
      stage_.is_peeled() ? add_multiple(stride / bytes - stage_.stride_of(axis, stage_.phase), stage_.lanes)
                         : add_multiple(stride, alignment);
    }
  }

  void add_whole_vectors() {
    if (!stage_.is_ragged()) add_multiple(stage_.extent_of(stage_.vector_axis()), stage_.lanes);
  }

  void add_narrow_indices() {
    if (stage_.needs_wide_indices()) return;
    for (const std::vector<Axis>* axes : {&stage_.kept, &stage_.reduced}) {
      Extent points = 1;
      for (const Axis& axis : *axes) points *= stage_.extent_of(axis);
      add_limit(Size(points), kMaxNarrowPoints);
    }
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      // Only the low bits of the phase matter.
      if (i == stage_.phase) continue;
      Extent reach = 0;
      for (const Axis& axis : concat(stage_.kept, stage_.reduced, stage_.slots))
        reach += stage_.stride_of(axis, i) * (axis.stride_bytes[i] < 0 ? -1 : 1) * (stage_.extent_of(axis) - 1);
      add_limit(Size(reach), kMaxNarrowBytes);
    }
  }

  void add_held_length(const GpuSchedule& schedule) {
    if (!schedule.held || !stage_.has_open_length()) return;
    const Size length = points_of(stage_, stage_.reduced);
    texts.insert(length.text() + " > 0");
    add_limit(length, schedule.steps * schedule.team * schedule.cluster);
  }

  std::set<std::string> texts;

 private:
  void add_multiple(const Extent& extent, int64_t divisor) {
    int64_t common = divisor;
    for (const Monomial& term : extent.terms()) common = std::gcd(common, term.coefficient);
    if (common == divisor) return;
    const Extent reduced = extent / common;
    texts.insert(fmt::format(fmt::runtime(reduced.terms().size() > 1 ? "({}) % {} == 0" : "{} % {} == 0"),
                             extent_text(reduced), divisor / common));
  }

  void add_limit(const Size& size, int64_t limit) {
    if (!size.is_known()) texts.insert(fmt::format("{} <= {}", size.text(), limit));
  }

  const GpuStage& stage_;
};

}  // namespace

std::set<std::string> conditions_of(const Job::Part& part, const std::vector<Access>& accesses) {
  std::set<std::string> all;
  auto access = accesses.begin();
  for (size_t at = 0; at < part.kernel.stages.size(); ++at) {
    const GpuStage& stage = part.kernel.stages[at];
    Conditions conditions(stage);
    for (int64_t i = 0; i < std::ssize(stage.operands); ++i, ++access) {
      if (stage.touches_memory(i)) conditions.add_access(i, *access);
    }
    conditions.add_whole_vectors();
    conditions.add_narrow_indices();
    conditions.add_held_length(part.kernel.schedules[at]);
    if (!part.kernel.is_tiled()) all.merge(conditions.texts);
  }
  return all;
}

std::vector<Access> unconditional_accesses(const Job::Part& part, std::vector<Access> accesses) {
  auto access = accesses.begin();
  for (const GpuStage& stage : part.kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage.operands); ++i, ++access) {
      Conditions conditions(stage);
      conditions.add_access(i, *access);
      if (!conditions.texts.empty() && !part.kernel.is_tiled()) *access = Access::Strided;
    }
  }
  return accesses;
}

}  // namespace tilefold::cuda
