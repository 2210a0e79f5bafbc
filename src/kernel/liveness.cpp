#include "kernel/liveness.h"

#include <algorithm>
#include <set>

namespace tilefold {

int64_t peak_live_values(const Function& function) {
  std::set<int> live;
  const auto need = [&](int value) {
    if (function.instructions[value].op != Op::Constant) live.insert(value);
  };
  for (const int result : function.results) need(result);
  size_t peak = live.size();
  for (auto at = static_cast<int>(function.instructions.size()); at-- > 0;) {
    for (const int operand : function.instructions[at].operands()) need(operand);
    peak = std::max(peak, live.size());
    live.erase(at);
  }
  return static_cast<int64_t>(peak);
}

}  // namespace tilefold
