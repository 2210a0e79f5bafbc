// The interface between the device model's headers and the simulated machine, which is in Tilefold's library.

#pragma once

#include <stddef.h>
#include <stdint.h>

namespace ascend_sim {

constexpr int kVectorBytes = 256;
constexpr int kBlockBytes = 32;

enum class Type : uint8_t { U8, I8, U16, I16, U32, I32, U64, I64, Half, BFloat16, Float };
enum class Pipe : uint8_t { S, V, Mte2, Mte3, M, Mte1, Fix, All };
enum class CubeMemory : uint8_t { L1, L0A, L0B, L0C };
enum class Round : uint8_t { Nearest, Floor, Ceil, Away, Trunc };

/// Why a byte has no defined value. Poison spreads to whatever is computed from the byte. `SomeBits` marks a
/// byte of a comparison's results, of which some are defined.
enum class Poison : uint8_t { None, SomeBits, Register, Local, Global, Padding, Beyond, Unfenced };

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

/// An operand of a call on tensors. Its strides count blocks.
struct Strided {
  uint8_t* address = nullptr;
  int64_t block_stride = 1;
  int64_t repeat_stride = 8;
};

/// Which elements a call on tensors takes: the first `count`, or the lanes of a mask in each of several repeats.
struct Repeats {
  enum class Form : uint8_t { Count, LeadingLanes, MaskBits };

  Form form = Form::Count;
  int64_t count = 0;  ///< Of elements, or of leading lanes.
  int64_t times = 0;
  uint64_t bits[2] = {};
};

/// A call on tensors, with its parameters as they were given. A source without an address stands for `scalar`.
struct TensorCall {
  const char* name = "";
  Type type = Type::Float;  ///< Of the sources.
  Repeats repeats;
  Strided target;
  Strided first = {};
  Strided second = {};
  uint64_t scalar = 0;
};

/// The vector unit of a chip without registers.
class TensorUnit {
 public:
  virtual void compute(Operation operation, const TensorCall& call) = 0;
  virtual void compare(Comparison comparison, const TensorCall& call) = 0;
  virtual void select(const TensorCall& call, const uint8_t* bits) = 0;
  virtual void cast(const TensorCall& call, Type to, Round round) = 0;
  /// The target's repeat stride counts elements.
  virtual void reduce(Reduction reduction, const TensorCall& call) = 0;
  /// Fills a block with each element.
  virtual void spread(const TensorCall& call) = 0;
  /// The second source has the offsets, to which `base` is added.
  virtual void gather(const TensorCall& call, int64_t base) = 0;
  /// Keeps every other element, from the one at `first` on. Gives their number.
  virtual int64_t alternate(const TensorCall& call, int first) = 0;
  virtual void count_up(const TensorCall& call) = 0;

 protected:
  ~TensorUnit() = default;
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

// The Cube holds a matrix as *fractals* of 16 rows: first all the rows' first blocks, then all their second ones, and
// so on. A block has 32 bytes, or in L0C 16 floats.

/// From global memory to L1. With `is_transposed`, a row's elements are `pitch` apart, and otherwise the rows are.
struct MatrixLoad {
  uint8_t* local = nullptr;
  uint8_t* global = nullptr;
  int item_bytes = 2;
  bool is_transposed = false;
  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  int64_t block_stride = 0;  ///< Between the blocks of one row, in blocks.
  int64_t row_stride = 0;
};

/// From L1 to L0A or L0B. All is counted in fractals.
struct FractalLoad {
  uint8_t* target = nullptr;
  uint8_t* source = nullptr;
  int64_t first_row = 0;
  int64_t first_column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t source_stride = 0;
  int64_t target_stride = 0;
};

/// The same on a chip without registers, one *square* after another. A square is one fractal, or two if it is of floats
/// and is transposed. The gaps count fractals, and the source's start and stride count squares.
struct SquareLoad {
  uint8_t* target = nullptr;
  uint8_t* source = nullptr;
  int item_bytes = 2;
  bool transposes = false;
  int64_t first = 0;
  int64_t count = 0;
  int64_t source_stride = 0;
  int64_t target_gap = 0;
  int64_t fractal_gap = 0;
};

struct Multiplication {
  Type type = Type::Half;
  uint8_t* result = nullptr;
  uint8_t* left = nullptr;
  uint8_t* right = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool accumulates = false;
  bool disables_gemv = false;
  bool aligns_depth = false;  ///< Whether the rows of floats in L0A are padded to 16.
};

/// From L0C to a row-major matrix in global memory.
struct ResultStore {
  Type type = Type::Float;
  uint8_t* global = nullptr;
  uint8_t* local = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t block_stride = 0;
  int64_t pitch = 0;
};

/// What only a Cube core can do.
class Cube {
 public:
  virtual uint8_t* place(CubeMemory memory, uint64_t offset, uint64_t bytes) = 0;
  virtual void load_matrix(const MatrixLoad& load) = 0;
  virtual void load_fractals(const FractalLoad& load) = 0;
  virtual void load_squares(const SquareLoad& load) = 0;
  virtual void multiply(const Multiplication& product) = 0;
  virtual void store_result(const ResultStore& store) = 0;

 protected:
  ~Cube() = default;
};

struct PlatformFacts {
  uint32_t cores = 0;
  uint64_t local_bytes = 0;
  uint32_t cache_line_bytes = 0;
  uint32_t register_bytes = 0;
};

/// What a kernel's qualifiers say.
struct KernelKind {
  const char* name = "";
  bool is_vector_only = false;
  bool lacks_batch_mode = false;
  bool is_mixed = false;  ///< Each block has a Cube core, and two vector cores that are its *sub-blocks*.
};

/// One core, as its kernel sees it. A fault is an exception that ends the run.
class Core {
 public:
  virtual int64_t index() const = 0;
  virtual int64_t count() const = 0;
  /// -1 unless it is a vector core of a mixed kernel.
  virtual int64_t sub_block() const = 0;
  virtual bool is_cube() const = 0;
  virtual Cube& cube() = 0;
  virtual TensorUnit& tensors() = 0;
  /// Bit 48 of the control register. Without it, the Cube saturates an infinity and clears a NaN.
  virtual bool& keeps_infinities() = 0;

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
  virtual void sync_all(bool includes_cubes) = 0;
  /// Between a block's Cube and both its sub-blocks.
  virtual void set_cross_flag(Pipe pipe, int id) = 0;
  virtual void wait_cross_flag(Pipe pipe, int id) = 0;
  virtual void read_scalar(void* value, const void* address, int bytes) = 0;
  virtual void write_scalar(void* address, const void* value, int bytes) = 0;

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
