// Helpers for the program that tests a directly launched operator: test inputs, device memory, and a comparison.

#pragma once

#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "planner.h"
#include "reference.h"

namespace tilefold::kit {

using reference::Value;
using reference::Values;

inline void Succeed(aclError status, const char* what) {
  if (status == ACL_SUCCESS) return;
  fprintf(stderr, "%s failed with code %d\n", what, static_cast<int>(status));
  exit(1);
}

inline bool Report(const Error& error) {
  printf("refused: %s %s: %s\n", error.parameter, error.value.chars, error.reason.chars);
  return false;
}

template <class Data>
void Report(const Tensor& first, const Plan<Data>& plan) {
  printf("%s: isGroup=%d isEmptyTensor=%d", Join(first).chars, plan.isGroup, plan.isEmptyTensor);
  int32_t shown = -1;
  VisitFields(plan, [&](int32_t stage, const char* name, int64_t value) {
    if (stage != shown) printf("\n  stage %d:", shown = stage);
    printf(" %s", Join(name, "=", value).chars);
  });
  puts("");
}

inline bool ReadExtents(int argc, char** argv, reference::Shape& extents) {
  bool isValid = argc == 1 || argc == static_cast<int>(extents.size()) + 1;
  for (int i = 1; isValid && i < argc; ++i) {
    char* end = nullptr;
    extents[i - 1] = strtoll(argv[i], &end, 10);
    isValid = end != argv[i] && *end == '\0' && extents[i - 1] >= 0 && extents[i - 1] <= INT32_MAX;
  }
  double elements = 1;
  for (const int64_t extent : extents) elements *= extent > 0 ? static_cast<double>(extent) : 1;
  isValid = isValid && (argc == 1 || elements < 0x1p40);
  if (!isValid) printf("expected no arguments, or %zu extents whose product is under 2^40\n", extents.size());
  return isValid;
}

inline bool IsFloat(DType dtype) { return dtype >= DType::FLOAT16; }

/// Floats from 0.25 to 1.75 that bfloat16 holds exactly, and integers from 1 to 9. These avoid most functions' poles.
inline reference::Arrays MakeUpInputs(Tensor* tensors, const std::vector<DType>& dtypes,
                                      const std::vector<reference::Shape>& shapes) {
  reference::Arrays inputs;
  uint64_t state = 1;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    tensors[i].dtype = dtypes[i];
    for (const int64_t extent : shapes[i]) tensors[i].shape.Add(extent);
    inputs.push_back({shapes[i], Values(reference::SizeOf(shapes[i]))});
    for (Value& value : inputs.back().values) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      const uint64_t random = state >> 33;
      value =
          IsFloat(dtypes[i]) ? (32 + random % 192) / 128.0L : (dtypes[i] == DType::BOOL ? random % 2 : 1 + random % 9);
    }
  }
  return inputs;
}

/// Correct only for the values that MakeUpInputs gives.
inline uint64_t BitsOf(DType dtype, Value value) {
  if (!IsFloat(dtype)) return static_cast<uint64_t>(value);
  const uint32_t wide = op::Bitcast<uint32_t>(static_cast<float>(value));
  if (dtype == DType::FLOAT16) return (wide >> 13) - ((127 - 15) << 10);
  return dtype == DType::BFLOAT16 ? wide >> 16 : wide;
}

inline Value ValueOf(DType dtype, uint64_t bits) {
  const int64_t spare = 64 - 8 * BytesOf(dtype);
  if (dtype >= DType::INT8 && dtype <= DType::INT64) return static_cast<int64_t>(bits << spare) >> spare;
  if (!IsFloat(dtype)) return bits;
  if (dtype != DType::FLOAT16) return op::Bitcast<float>(static_cast<uint32_t>(bits << (spare - 32)));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double finite = exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
  return (bits >> 15 != 0 ? -1 : 1) * (exponent < 31 ? finite : (fraction == 0 ? INFINITY : NAN));
}

class DeviceArrays {
 public:
  DeviceArrays() = default;
  DeviceArrays(const DeviceArrays&) = delete;
  DeviceArrays& operator=(const DeviceArrays&) = delete;
  ~DeviceArrays() {
    for (uint8_t* address : addresses_) {
      if (address != nullptr) aclrtFree(address);
    }
  }

  uint8_t* const* Addresses() const { return addresses_.data(); }

  uint8_t* Allocate(size_t bytes) {
    void* address = nullptr;
    if (bytes > 0) Succeed(aclrtMalloc(&address, bytes, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
    return addresses_.emplace_back(static_cast<uint8_t*>(address));
  }

  void Upload(DType dtype, const Values& values) {
    std::vector<uint8_t> bytes(values.size() * BytesOf(dtype));
    for (size_t i = 0; i < values.size(); ++i) {
      const uint64_t bits = BitsOf(dtype, values[i]);
      memcpy(&bytes[i * BytesOf(dtype)], &bits, BytesOf(dtype));
    }
    Transfer(Allocate(bytes.size()), bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE);
  }

  Values Download(size_t array, const Tensor& tensor) const {
    Values values(tensor.shape.Product());
    std::vector<uint8_t> bytes(values.size() * BytesOf(tensor.dtype));
    Transfer(bytes.data(), addresses_[array], bytes.size(), ACL_MEMCPY_DEVICE_TO_HOST);
    for (size_t i = 0; i < values.size(); ++i) {
      uint64_t bits = 0;
      memcpy(&bits, &bytes[i * BytesOf(tensor.dtype)], BytesOf(tensor.dtype));
      values[i] = ValueOf(tensor.dtype, bits);
    }
    return values;
  }

 private:
  static void Transfer(void* dst, const void* src, size_t bytes, aclrtMemcpyKind kind) {
    if (bytes > 0) Succeed(aclrtMemcpy(dst, bytes, src, bytes, kind), "aclrtMemcpy");
  }

  std::vector<uint8_t*> addresses_;
};

/// Integers must be equal. A float's tolerance is relative to its own magnitude plus the mean magnitude of all
/// results. That allows for cancellation in some of the results, though not in all of them at once.
inline bool Agrees(const Tensor& output, const Values& found, const Values& expected) {
  const Value half = output.dtype == DType::FLOAT16 ? 2e-3 : 1.6e-2;
  const Value tolerance = IsFloat(output.dtype) ? (output.dtype == DType::FLOAT32 ? 1e-4 : half) : 0;
  Value typical = 0;
  for (const Value value : expected) typical += isfinite(value) ? fabsl(value) / expected.size() : 0;
  for (size_t i = 0; i < found.size() && found.size() == expected.size(); ++i) {
    const Value error = fabsl(found[i] - expected[i]);
    if (found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]))) continue;
    if (isfinite(error) && error <= tolerance * (fabsl(expected[i]) + typical)) continue;
    printf("  %s[%zu] is %Lg; expected %Lg\n", output.name, i, found[i], expected[i]);
    return false;
  }
  printf("  %s %s\n", Join(output).chars, found.size() == expected.size() ? "agrees" : "has the wrong size");
  return found.size() == expected.size();
}

}  // namespace tilefold::kit
