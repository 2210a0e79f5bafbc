#pragma once

#include <memory>
#include <vector>

#include "backend/ascend/sim/pipes.h"

namespace tilefold::ascend {

/// Bytes, each with its poison.
struct Cells {
  Cells operator+(int64_t offset) const { return {bytes + offset, poison + offset}; }
  void copy_from(Cells source, int64_t count) const;

  uint8_t* bytes = nullptr;
  Poison* poison = nullptr;
};

/// One of a core's own memories, such as the Unified Buffer. It knows the buffers in it, and which pipe last used each
/// block.
class LocalMemory {
 public:
  /// The last `reserved` bytes of the capacity are for no buffer.
  LocalMemory(std::string_view name, int64_t capacity, const Pipes& pipes, int64_t reserved = 0);

  uint8_t* allocate(int64_t bytes);
  /// For memory that the kernel lays out by itself. It counts as one buffer, which reaches as far as any of these.
  uint8_t* place(int64_t offset, int64_t bytes);
  bool holds(const void* address) const;
  void release_all() { buffer_ends_.clear(); }
  int64_t peak_bytes() const { return peak_bytes_; }

  /// Throws unless the address lies in a buffer, and is a multiple of `alignment`. `user` is for the message.
  int64_t offset_of(const void* address, int64_t alignment, std::string_view user) const;
  /// The bytes from the address to the end of its buffer.
  int64_t room_at(int64_t offset) const;
  int64_t capacity() const { return capacity_; }

  /// The last instruction that wrote to the block of this byte.
  Tick writer_of(int64_t offset) const { return blocks_[offset / kBlockBytes].written; }
  /// With no check, and no trace.
  Cells peek(int64_t offset) const { return {&bytes_[offset], &poison_[offset]}; }

  // These throw if another pipe could be using the bytes.
  Cells read(int64_t offset, int64_t bytes, Tick tick);
  Cells write(int64_t offset, int64_t bytes, Tick tick);

  /// Within a vector function, a load may overtake a store, unless it loads into the register that was stored.
  void note_unfenced(int64_t offset, int64_t bytes, const void* source);
  bool is_unfenced(int64_t offset, const void* target) const;
  bool has_unfenced(int64_t offset, int64_t bytes) const;
  void fence();

 private:
  struct Block {
    Tick written;
    std::array<int32_t, kPipeCount> read = {};
    uint32_t unfenced = 0;  ///< A bit for each byte.
    const void* unfenced_source = nullptr;
  };

  void clear(int64_t start, int64_t end);
  void check_order(Tick earlier, std::string_view did, Tick later, std::string_view does, int64_t block) const;

  std::string_view name_;
  const Pipes& pipes_;
  int64_t capacity_;
  int64_t reserved_;
  // NOLINTBEGIN(modernize-avoid-c-arrays): most of each is never touched, and so is not filled.
  std::unique_ptr<uint8_t[]> bytes_;
  std::unique_ptr<Poison[]> poison_;
  // NOLINTEND(modernize-avoid-c-arrays)
  std::vector<int64_t> buffer_ends_;
  int64_t peak_bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<int64_t> unfenced_blocks_;
};

}  // namespace tilefold::ascend
