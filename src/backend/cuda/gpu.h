#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/device_memory.h"
#include "backend/source/source_text.h"
#include "tilefold/platform.h"

namespace tilefold::cuda {

/// A CUstream.
using Stream = void*;

/// A translation unit: the source of one kernel of the program, with its headers.
struct Unit {
  std::string text;
  std::vector<std::string> functions;
  SourceFiles headers;
  bool has_bodies = false;  ///< Whether it includes a user's source, which then takes the blame for an error.
};

struct LaunchSize {
  int64_t blocks = 0;
  int64_t threads = 0;       ///< In each block.
  int64_t shared_bytes = 0;  ///< Likewise, apart from what a custom body declares.
  int64_t cluster = 1;       ///< The blocks that run together. The kernel's source says so too.
};

/// A unit's kernels, loaded. Each has one parameter, which is made of 64-bit words.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// `function` is an index into Unit::functions.
  virtual void launch(int64_t function, const LaunchSize& size, std::span<const int64_t> words,
                      Stream stream) const = 0;
};

/// A card, or our model of one. All work happens in the order of its stream, and only `download` waits for that.
class Gpu : public DeviceMemory {
 public:
  /// Keeps its modules apart from another GPU's in the cache.
  virtual std::string name() const = 0;
  virtual Platform platform() const { return Platform::named("h100"); }
  virtual std::shared_ptr<const Module> load(const Unit& unit) = 0;
  virtual void zero(void* address, int64_t bytes, Stream stream) = 0;
  /// Throws a ValueError if the stream is being captured in a graph, which could not do this.
  virtual void expect_no_capture(Stream /*stream*/, std::string_view /*action*/) const {}
  virtual void download(void* to, const void* from, int64_t bytes, Stream stream) = 0;
};

}  // namespace tilefold::cuda
