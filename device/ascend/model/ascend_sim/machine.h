// The interface between the device model's headers and the simulated machine, which is in Tilefold's library.

#pragma once

#include <stddef.h>
#include <stdint.h>

namespace ascend_sim {

constexpr int kVectorBytes = 256;
constexpr int kBlockBytes = 32;

enum class Type : uint8_t { U8, I8, U16, I16, U32, I32, U64, I64, Half, BFloat16, Float };
enum class Pipe : uint8_t { S, V, Mte2, Mte3, All };
enum class Round : uint8_t { Nearest, Floor, Ceil, Away, Trunc };

/// Why a byte has no defined value. Poison spreads to whatever is computed from the byte.
enum class Poison : uint8_t { None, Register, Local, Global, Padding, Beyond, Unfenced };

/// A mask has one byte here for each of its bits. An element's bit is that of its first byte.
struct Register {
  Register() { __builtin_memset(poison, static_cast<int>(Poison::Register), sizeof(poison)); }

  uint8_t bytes[kVectorBytes] = {};
  Poison poison[kVectorBytes];
};

enum class Operation : uint8_t {
  Move,
  Add,
  Sub,
  Mul,
  Div,
  Max,
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  AbsSub,
  ExpSub,
  MulAddDst,
  MulDstAdd,
  Not,
  Abs,
  Neg,
  Relu,
  Exp,
  Ln,
  Log2,
  Log10,
  Sqrt,
  Truncate,
};
enum class Comparison : uint8_t { Lt, Gt, Eq, Le, Ge, Ne };
enum class Reduction : uint8_t { Sum, Max, Min };

/// One operation on every lane. A null source means `scalar` in every lane.
struct Lanes {
  Type type = Type::Float;
  Register* target = nullptr;
  const Register* first = nullptr;
  const Register* second = nullptr;
  const Register* mask = nullptr;  ///< Null for all lanes.
  uint64_t scalar = 0;
  bool merges = false;
  bool flushes_subnormals = false;
  Round round = Round::Nearest;
  int instructions = 1;  ///< More if Ascend C emulates the operation.
};

/// Lanes lie `lane_bytes` apart in the register, and `item_bytes` of each are moved to or from memory.
struct Access {
  enum class Mode : uint8_t { Aligned, Unaligned, OneItem, OneBlock };

  Mode mode = Mode::Aligned;
  int item_bytes = 4;
  int lane_bytes = 4;
};

/// A DataCopyPad, with its parameters as they were given.
struct Transfer {
  bool is_load = true;
  bool is_compact = false;
  uint8_t* local = nullptr;
  uint8_t* global = nullptr;
  int item_bytes = 1;
  int64_t block_count = 0;
  int64_t block_len = 0;
  int64_t src_stride = 0;
  int64_t dst_stride = 0;
  int64_t reserved = 0;
  bool pads = false;
  int left_padding = 0;
  int right_padding = 0;
  uint64_t padding_value = 0;
};

struct LoopMode {
  uint64_t sizes[2] = {1, 1};
  uint64_t src_strides[2] = {};
  uint64_t dst_strides[2] = {};
};

struct PlatformFacts {
  uint32_t cores = 0;
  uint64_t local_bytes = 0;
  uint32_t cache_line_bytes = 0;
};

/// What a kernel's qualifiers say.
struct KernelKind {
  const char* name = "";
  bool is_vector_only = false;
  bool lacks_batch_mode = false;
};

/// One core, as its kernel sees it. A fault is an exception that ends the run.
class Core {
 public:
  virtual int64_t index() const = 0;
  virtual int64_t count() const = 0;

  virtual uint8_t* allocate(uint64_t bytes) = 0;
  virtual void release_all() = 0;
  virtual int make_queue(bool is_input, int depth, int buffers, uint64_t bytes) = 0;
  virtual uint8_t* alloc_tensor(int queue) = 0;
  virtual void enqueue(int queue, const void* tensor) = 0;
  virtual uint8_t* dequeue(int queue) = 0;
  virtual void free_tensor(int queue, const void* tensor) = 0;

  virtual void transfer(const Transfer& transfer) = 0;
  /// Null resets it.
  virtual void set_loop_mode(bool is_load, const LoopMode* mode) = 0;

  virtual void set_flag(Pipe from, Pipe to, int id) = 0;
  virtual void wait_flag(Pipe from, Pipe to, int id) = 0;
  virtual void lock(Pipe pipe, int id) = 0;
  virtual void unlock(Pipe pipe, int id) = 0;
  virtual void barrier(Pipe pipe) = 0;
  virtual void sync_all() = 0;

  virtual void enter_vector_function() = 0;
  virtual void leave_vector_function() = 0;
  virtual void declare_register() = 0;
  virtual void fence_stores() = 0;
  virtual void load(Register& target, const void* address, Access access) = 0;
  virtual void store(void* address, const Register& source, const Register* mask, Access access) = 0;
  /// Moves each active lane from or to `base`, at the index that `lanes.second` has for it. A store reads
  /// `lanes.first`.
  virtual void move_by_index(const Lanes& lanes, void* base, bool is_load) = 0;
  /// Sets every `step`th of the first `count` lanes.
  virtual void make_mask(Register& mask, int lane_bytes, uint32_t count, int step) = 0;
  virtual void compute(Operation operation, const Lanes& lanes) = 0;
  virtual void compare(Comparison comparison, const Lanes& lanes) = 0;
  virtual void select(const Lanes& lanes) = 0;
  virtual void count_up(const Lanes& lanes) = 0;
  virtual void broadcast(const Lanes& lanes, bool is_highest) = 0;
  virtual void gather(const Lanes& lanes) = 0;
  virtual void interleave(const Lanes& lanes, Register& upper, bool is_inverse) = 0;
  /// Reduces each run of `run_bytes`.
  virtual void reduce(Reduction reduction, const Lanes& lanes, int run_bytes) = 0;
  /// A lane of the wider type has room for several of the narrower. `part` says which of those is read or written.
  virtual void cast(const Lanes& lanes, Type from, int part, bool saturates) = 0;
  virtual void refuse(const char* reason) = 0;

 protected:
  ~Core() = default;
};

class Machine {
 public:
  virtual PlatformFacts platform() const = 0;
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) = 0;
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  virtual void launch(KernelKind kind, int64_t blocks, void (*kernel)(const void*), const void* closure) = 0;
  /// The core that is running.
  virtual Core& core() = 0;

 protected:
  ~Machine() = default;
};

}  // namespace ascend_sim
