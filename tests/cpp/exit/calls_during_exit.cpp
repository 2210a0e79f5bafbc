// Calls the library after `main` has returned: from a static destructor, and from a thread that is still compiling.

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tilefold/tilefold.h"

namespace {

namespace fold = tilefold;

constexpr int64_t kCount = 1 << 20;

/// Each operation uses the pool and the thread's scratch.
bool gives_right_results(bool is_first) {
  const std::vector<float> ones(kCount, 1);
  const fold::ScopedOptions options({.threads = 2});
  if (is_first) return fold::sum(ones).item<float>() == kCount;
  return fold::sum(ones).item<float>() == kCount && fold::max(ones).item<float>() == 1 &&
         fold::cumsum(ones).item<float>({kCount - 1}) == kCount &&
         fold::softmax(ones).item<float>({0}) == 1.0F / kCount;
}

/// It is made before anything that the library makes on first use, so it is destroyed after all of that.
const struct Report {
  ~Report() {
    if (!gives_right_results(false)) std::abort();
  }
} kReport;

constinit std::atomic<bool> is_compiling = false;

[[noreturn]] void keep_compiling() {
  const std::vector<double> values(100, 1);
  for (int addend = 1;; ++addend) {
    const auto function = fold::fuse([addend](const fold::Tensor& x) { return fold::sum(x * x + addend); });
    fold::clear_cache();
    is_compiling = true;
    if (function(values).item<double>() != 100.0 * (1 + addend)) std::abort();
  }
}

}  // namespace

int main() {
  if (!gives_right_results(true)) return EXIT_FAILURE;
  std::thread(keep_compiling).detach();
  while (!is_compiling) std::this_thread::yield();
}
