// Counts what the whole process asks of the C library, by standing in for its functions.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <random>
#include <thread>

#include "../prepared_formulas.h"

namespace {
constinit std::atomic<int64_t> requests = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): the C library chooses the names.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

#pragma GCC visibility push(default)
void* malloc(size_t bytes) noexcept { return ++requests, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept { return ++requests, __libc_calloc(count, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return ++requests, __libc_memalign(alignment, bytes); }
void* mmap(void* at, size_t bytes, int access, int flags, int file, off_t offset) noexcept {
  return ++requests, mmap64(at, bytes, access, flags, file, offset);
}
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  ++requests;
  return reinterpret_cast<decltype(&pthread_mutex_lock)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}
#pragma GCC visibility pop
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace tilefold {
namespace {

/// On a new thread, for which nothing can have been set up.
int64_t requests_of(const std::function<void()>& work) {
  int64_t count = 0;
  std::jthread([&] {
    count = -requests;
    work();
    count += requests;
  }).join();
  return count;
}

TEST(Requests, AreCounted) {
  const std::vector<float> x(64);
  softmax(x);
  EXPECT_GT(requests_of([&] { softmax(x); }), 0);
}

TEST(Requests, APreparedCallMakesNone) {
  std::mt19937 random(0);
  for (const auto& [name, body] : formulas_to_prepare()) {
    for (const Dims& shape : {Dims{3, 64}, Dims{600, 1100}}) {
      const Spec spec(DType::Float32, shape);
      const Prepared call = fuse(body).prepare({spec}, {.threads = 3});
      std::vector<float> x(spec.size());
      std::vector<int64_t> memory(call.results()[0].size());
      const MutableView y(memory.data(), call.results()[0]);
      // Huge values need a rescue, and equal ones the second version of a mean.
      for (const float scale : {1.0F, 1e38F, 0.0F}) {
        std::ranges::generate(x, [&] { return std::uniform_real_distribution<float>(-1, 3)(random) * scale; });
        EXPECT_EQ(requests_of([&] { call(x, y); }), 0) << name << ' ' << shape[0] << ' ' << scale;
      }
      if (y.dtype == spec.dtype && y.size() <= spec.size()) {
        EXPECT_EQ(requests_of([&] { call(x, x.data()); }), 0) << name << ' ' << shape[0] << " in place";
      }
    }
  }
}

}  // namespace
}  // namespace tilefold
