#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of XLA's foreign function interface that one handler needs, so that Tilefold builds without JAX. XLA only
// ever appends to these structs. A test compares them with jaxlib's `xla/ffi/api/c_api.h`.

namespace tilefold::xla {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 1;
inline constexpr int kMetadataExtension = 1;
inline constexpr int kInvalidArgument = 3;

struct Extension {
  size_t size;
  int type;
  Extension* next;
};

/// Most structs begin so.
struct Header {
  size_t size = 0;
  Extension* extensions = nullptr;
};

struct Version {
  Header header;
  int major = 0;
  int minor = 0;
};

struct Metadata {
  size_t size = 0;
  Version version;
  uint32_t traits = 0;
};

/// With this extension, a call only asks the handler about itself.
struct MetadataQuery {
  Extension extension;
  Metadata* answer;
};

/// Dense and row-major.
struct Buffer {
  Header header;
  int dtype = 0;
  void* data = nullptr;
  int64_t rank = 0;
  const int64_t* shape = nullptr;
};

struct Buffers {
  Header header;
  int64_t count = 0;
  const int* kinds = nullptr;
  const Buffer* const* items = nullptr;
};

struct Text {
  const char* data;
  size_t length;
};

/// Ours are all strings.
struct Attributes {
  Header header;
  int64_t count = 0;
  const int* kinds = nullptr;
  const Text* const* names = nullptr;
  const Text* const* values = nullptr;
};

struct ErrorRequest {
  Header header;
  const char* message = nullptr;
  int code = 0;
};

template <class Answer>
struct ContextQuery {
  Header header;
  void* context = nullptr;
  Answer answer = {};
};

/// Each function gives an error, or null.
struct Api {
  Header header;
  Version version;
  const void* internal = nullptr;
  void* (*make_error)(ErrorRequest*) = nullptr;
  std::array<void*, 3> unused = {};
  void* (*get_stream)(ContextQuery<void*>*) = nullptr;
  std::array<void*, 12> also_unused = {};
  void* (*get_device_ordinal)(ContextQuery<int32_t>*) = nullptr;
};

struct CallFrame {
  Header header;
  const Api* api = nullptr;
  void* context = nullptr;
  int stage = 0;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace tilefold::xla
