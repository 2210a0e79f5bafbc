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
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

/// With this extension, a call only asks the handler about itself.
struct MetadataQuery {
  Extension extension;
  Metadata* answer;
};

/// Dense and row-major.
struct Buffer {
  Header header;
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* shape;
};

struct Buffers {
  Header header;
  int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t length;
};

/// Ours are all strings.
struct Attributes {
  Header header;
  int64_t count;
  const int* kinds;
  const Text* const* names;
  const Text* const* values;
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
  const void* internal;
  void* (*make_error)(ErrorRequest*);
  std::array<void*, 3> unused;
  void* (*get_stream)(ContextQuery<void*>*);
  std::array<void*, 12> also_unused;
  void* (*get_device_ordinal)(ContextQuery<int32_t>*);
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace tilefold::xla
