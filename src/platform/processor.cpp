#include "platform/processor.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <fmt/format.h>

#include <array>

int64_t tilefold::host_level() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return 2;
  return __builtin_cpu_supports("x86-64-v3") ? 1 : 0;
}

std::string tilefold::processor_model() {
  std::array<unsigned, 13> words{};
  for (unsigned i = 0; i < 3; ++i)
    __get_cpuid(0x80000002 + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2], &words[4 * i + 3]);
  const std::string brand = reinterpret_cast<const char*>(words.data());
  // Virtual machines report one name for many models, so add the family, model and stepping.
  __get_cpuid(1, words.data(), &words[1], &words[2], &words[3]);
  return fmt::format("{} {:x}", brand, words[0]);
}

#elif defined(__aarch64__)

#include <fstream>

int64_t tilefold::host_level() { return 0; }

std::string tilefold::processor_model() {
  std::string model;
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> model;
  return model;
}

#endif
