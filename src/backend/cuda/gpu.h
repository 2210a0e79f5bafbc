#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold::cuda {

/// A CUstream.
using Stream = void*;

/// What is compiled at one time.
struct Unit {
  std::string text;
  std::vector<std::string> functions;
  SourceFiles headers;
  bool has_bodies = false;  ///< Then it is the user's fault, most likely, if it does not compile.
};

/// A unit's kernels, loaded. Each has one parameter, which is made of 64-bit words.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// `function` is a place in Unit::functions.
  virtual void launch(int64_t function, int64_t blocks, int64_t shared_bytes, std::span<const int64_t> words,
                      Stream stream) const = 0;
};

/// A card, or our model of one. All work happens in the order of its stream, and only `download` waits for that.
class Gpu {
 public:
  Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  /// Tells its modules from another's.
  virtual std::string name() const = 0;
  virtual std::shared_ptr<const Module> load(const Unit& unit) = 0;
  /// It is aligned to 256 bytes, and is freed in the same stream. Throws a MemoryError.
  virtual std::shared_ptr<void> allocate(int64_t bytes, Stream stream) = 0;
  virtual void zero(void* address, int64_t bytes, Stream stream) = 0;
  virtual void upload(void* to, const void* from, int64_t bytes, Stream stream) = 0;
  virtual void download(void* to, const void* from, int64_t bytes, Stream stream) = 0;
};

}  // namespace tilefold::cuda
