// Ascend C outside vector functions: buffers, queues, copies and synchronisation.

#pragma once

#include "ascend_sim/language.h"

namespace AscendC {

inline int64_t GetBlockIdx() { return ascend_sim::core().index(); }
inline int64_t GetBlockNum() { return ascend_sim::core().count(); }
inline int64_t GetSubBlockIdx() { return ascend_sim::core().sub_block() == 1 ? 1 : 0; }
inline int64_t GetTaskRatio() { return ascend_sim::core().sub_block() < 0 ? 1 : 2; }
constexpr uint32_t GetVecLen() { return ascend_sim::kIsDevicePass ? ascend_sim::kVectorBytes : 0; }
inline void InitSocState() {}

#if __NPU_ARCH__ != 3510
enum class SaturationMode : uint8_t { FLOAT };

template <SaturationMode kMode>
bool GetSaturationFlag() {
  return !ascend_sim::core().keeps_infinities();
}
template <SaturationMode kMode>
void SetSaturationFlag(bool saturates) {
  ascend_sim::core().keeps_infinities() = !saturates;
}
#else
template <int8_t kFirst, int8_t kLast>
int64_t GetCtrlSpr() {
  static_assert(kFirst == 48 && kLast == 48, "the model has only bit 48 of the control register");
  return ascend_sim::core().keeps_infinities() ? 1 : 0;
}
template <int8_t kFirst, int8_t kLast>
void SetCtrlSpr(int64_t value) {
  static_assert(kFirst == 48 && kLast == 48, "the model has only bit 48 of the control register");
  ascend_sim::core().keeps_infinities() = value != 0;
}
#endif

/// The first three are in the Unified Buffer, and the rest in the Cube's L1, L0A, L0B and L0C.
enum class TPosition : uint8_t { VECIN, VECOUT, VECCALC, A1, B1, A2, B2, CO1 };
using QuePosition = TPosition;

template <class T>
class GlobalTensor {
 public:
  void SetGlobalBuffer(T* buffer, uint64_t = 0) { data_ = buffer; }
  T* GetPhyAddr() const { return data_; }
  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor rest;
    rest.data_ = data_ + offset;
    return rest;
  }

 private:
  T* data_ = nullptr;
};

template <class T>
class LocalTensor {
 public:
  LocalTensor() = default;
  explicit LocalTensor(uint8_t* address) : address_(address) {}
  LocalTensor(TPosition position, uint32_t offset, uint32_t count) {
    if (position < TPosition::A1) ascend_sim::core().refuse("the model places a tensor by address only on the Cube");
    const int memory = position == TPosition::A1 ? 0 : static_cast<int>(position) - static_cast<int>(TPosition::B1);
    address_ = ascend_sim::core().cube().place(ascend_sim::CubeMemory(memory), offset, count * sizeof(T));
  }

  T GetValue(uint32_t index) const {
    T value = {};
    ascend_sim::core().read_scalar(&value, GetPhyAddr() + index, sizeof(T));
    return value;
  }
  void SetValue(uint32_t index, T value) const {
    ascend_sim::core().write_scalar(GetPhyAddr() + index, &value, sizeof(T));
  }
  T* GetPhyAddr() const { return reinterpret_cast<T*>(address_); }
  LocalTensor operator[](uint32_t offset) const { return LocalTensor(address_ + offset * sizeof(T)); }
  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(address_);
  }

 private:
  uint8_t* address_ = nullptr;
};

template <TPosition kPosition, int32_t kDepth>
class TQue {
  static_assert(kPosition < TPosition::VECCALC, "a queue is VECIN or VECOUT");

 public:
  template <class T>
  LocalTensor<T> AllocTensor() {
    return LocalTensor<T>(ascend_sim::core().alloc_tensor(queue_));
  }
  template <class T>
  bool EnQue(const LocalTensor<T>& tensor) {
    ascend_sim::core().enqueue(queue_, tensor.GetPhyAddr());
    return true;
  }
  template <class T>
  LocalTensor<T> DeQue() {
    return LocalTensor<T>(ascend_sim::core().dequeue(queue_));
  }
  template <class T>
  void FreeTensor(LocalTensor<T>& tensor) {
    ascend_sim::core().free_tensor(queue_, tensor.GetPhyAddr());
  }

 private:
  friend class TPipe;
  int queue_ = -1;
};

template <TPosition kPosition = TPosition::VECCALC>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get(uint32_t count = 0) {
    return GetWithOffset<T>(count, 0);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset) {
    if (address_ == nullptr) ascend_sim::core().refuse("a TBuf is used before InitBuffer");
    if (offset + count * sizeof(T) > bytes_) ascend_sim::core().refuse("a tensor is larger than its TBuf");
    return LocalTensor<T>(address_ + offset);
  }

 private:
  friend class TPipe;
  uint8_t* address_ = nullptr;
  uint64_t bytes_ = 0;
};

/// A name is the pipe that sets the flag, and then the pipe that waits. The two hexadecimal digits are those Pipes.
enum class HardEvent : uint8_t {
  V_MTE2 = 0x12,
  V_MTE3 = 0x13,
  MTE2_V = 0x21,
  MTE2_MTE3 = 0x23,
  MTE3_V = 0x31,
  MTE3_MTE2 = 0x32,
  S_V = 0x01,
  S_MTE2 = 0x02,
  S_MTE3 = 0x03,
  V_S = 0x10,
  MTE2_S = 0x20,
  MTE3_S = 0x30,
  MTE2_MTE1 = 0x25,
  MTE1_MTE2 = 0x52,
  MTE1_M = 0x54,
  M_MTE1 = 0x45,
  M_FIX = 0x46,
  FIX_M = 0x64,
};

class TPipe {
 public:
  template <TPosition kPosition, int32_t kDepth>
  bool InitBuffer(TQue<kPosition, kDepth>& queue, uint8_t buffers, uint32_t bytes) {
    queue.queue_ = ascend_sim::core().make_queue(kPosition == TPosition::VECIN, kDepth, buffers, bytes);
    return true;
  }
  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, uint32_t bytes) {
    buffer.address_ = ascend_sim::core().allocate(bytes);
    buffer.bytes_ = (uint64_t{bytes} + ascend_sim::kBlockBytes - 1) / ascend_sim::kBlockBytes * ascend_sim::kBlockBytes;
    return true;
  }
  /// As on the device, it reserves nothing, and so gives the same one every time.
  int8_t FetchEventID(HardEvent) { return 0; }
  void Reset() { ascend_sim::core().release_all(); }
};

enum class Hardware : uint8_t { UB };

template <Hardware kHardware = Hardware::UB>
struct LocalMemAllocator {
  template <class T>
  LocalTensor<T> Alloc(uint32_t count) {
    return LocalTensor<T>(ascend_sim::core().allocate(count * sizeof(T)));
  }
  template <class T, uint32_t kCount>
  LocalTensor<T> Alloc() {
    return Alloc<T>(kCount);
  }
};

template <HardEvent kEvent>
void SetFlag(int32_t id) {
  ascend_sim::core().set_flag(ascend_sim::Pipe(int(kEvent) >> 4), ascend_sim::Pipe(int(kEvent) & 15), id);
}
template <HardEvent kEvent>
void WaitFlag(int32_t id) {
  ascend_sim::core().wait_flag(ascend_sim::Pipe(int(kEvent) >> 4), ascend_sim::Pipe(int(kEvent) & 15), id);
}
template <pipe_t kPipe>
void PipeBarrier() {
  static_assert(kPipe != PIPE_S, "PipeBarrier does not take PIPE_S");
  ascend_sim::core().barrier(ascend_sim::Pipe(kPipe));
}
template <bool kIsAivOnly = true>
void SyncAll() {
  ascend_sim::core().sync_all(!kIsAivOnly);
}
template <uint8_t kMode, pipe_t kPipe>
void CrossCoreSetFlag(uint16_t id) {
  static_assert(kMode == 2, "the model has only mode 2, between a Cube and both its sub-blocks");
  static_assert(kPipe != PIPE_S && kPipe != PIPE_ALL, "CrossCoreSetFlag takes neither PIPE_S nor PIPE_ALL");
  ascend_sim::core().set_cross_flag(ascend_sim::Pipe(kPipe), id);
}
template <uint8_t kMode = 0, pipe_t kPipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t id) {
  static_assert(kPipe != PIPE_ALL, "CrossCoreWaitFlag does not take PIPE_ALL");
  ascend_sim::core().wait_cross_flag(ascend_sim::Pipe(kPipe), id);
}

#if __NPU_ARCH__ != 2201
using MutexID = uint8_t;
struct Mutex {
  template <pipe_t kPipe>
  static void Lock(MutexID id) {
    ascend_sim::core().lock(ascend_sim::Pipe(kPipe), id);
  }
  template <pipe_t kPipe>
  static void Unlock(MutexID id) {
    ascend_sim::core().unlock(ascend_sim::Pipe(kPipe), id);
  }
};
#endif

enum class PaddingMode : uint8_t { Normal, Compact };
enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

struct DataCopyExtParams {
  uint16_t blockCount = 1;
  uint32_t blockLen = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
  uint32_t rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue = {};
};

#if __NPU_ARCH__ != 2201
struct LoopModeParams {
  uint32_t loop1Size = 0;
  uint32_t loop2Size = 0;
  uint64_t loop1SrcStride = 0;
  uint64_t loop1DstStride = 0;
  uint64_t loop2SrcStride = 0;
  uint64_t loop2DstStride = 0;
};

inline void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType type) {
  const ascend_sim::LoopMode mode{{loops.loop1Size, loops.loop2Size},
                                  {loops.loop1SrcStride, loops.loop2SrcStride},
                                  {loops.loop1DstStride, loops.loop2DstStride}};
  ascend_sim::core().set_loop_mode(type == DataCopyMVType::OUT_TO_UB, &mode);
}
inline void ResetLoopModePara(DataCopyMVType type) {
  ascend_sim::core().set_loop_mode(type == DataCopyMVType::OUT_TO_UB, nullptr);
}
#endif

namespace detail {

template <class Tensor>
uint8_t* BytesOf(const Tensor& tensor) {
  return reinterpret_cast<uint8_t*>(tensor.GetPhyAddr());
}

template <class T>
void Transfer(bool is_load, PaddingMode mode, const LocalTensor<T>& local, const GlobalTensor<T>& global,
              const DataCopyExtParams& rows, const DataCopyPadExtParams<T>& pad = {}) {
  ascend_sim::core().transfer({is_load, mode == PaddingMode::Compact, reinterpret_cast<uint8_t*>(local.GetPhyAddr()),
                               reinterpret_cast<uint8_t*>(global.GetPhyAddr()), sizeof(T), rows.blockCount,
                               rows.blockLen, rows.srcStride, rows.dstStride, rows.rsv, pad.isPad, pad.leftPadding,
                               pad.rightPadding, ascend_sim::bits_of(pad.paddingValue)});
}

template <class T>
DataCopyExtParams WholeBlocks(uint32_t count) {
  const auto bytes = static_cast<uint32_t>(count * sizeof(T));
  if (bytes % ascend_sim::kBlockBytes != 0)
    ascend_sim::core().refuse("DataCopy drops what is not a whole block of 32 bytes; use DataCopyPad");
  return {1, bytes};
}

}  // namespace detail

#if __NPU_ARCH__ == 3510
#define ASCEND_SIM_PADDING_MODE , PaddingMode kMode = PaddingMode::Normal
#else
// For the 910B and for the host, Huawei's headers declare only the forms without a mode.
#define ASCEND_SIM_PADDING_MODE
constexpr PaddingMode kMode = PaddingMode::Normal;
#endif

template <class T ASCEND_SIM_PADDING_MODE>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& rows,
                 const DataCopyPadExtParams<T>& pad) {
  detail::Transfer(true, kMode, dst, src, rows, pad);
}
template <class T ASCEND_SIM_PADDING_MODE>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& rows) {
  detail::Transfer(false, kMode, src, dst, rows);
}
template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count) {
  detail::Transfer(true, PaddingMode::Normal, dst, src, detail::WholeBlocks<T>(count));
}
template <class T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {
  detail::Transfer(false, PaddingMode::Normal, src, dst, detail::WholeBlocks<T>(count));
}

}  // namespace AscendC

#if __NPU_ARCH__ != 2201
namespace ascend_sim {

template <class T>
constexpr bool kIsPlainArgument = !__is_class(T) && !__is_union(T);
template <>
inline constexpr bool kIsPlainArgument<bfloat16_t> = true;

}  // namespace ascend_sim

template <auto kFunction, class... Arguments>
void asc_vf_call(Arguments... arguments) {
  static_assert((ascend_sim::kIsPlainArgument<Arguments> && ...), "a vector function takes only pointers and scalars");
  ascend_sim::core().enter_vector_function();
  kFunction(arguments...);
  ascend_sim::core().leave_vector_function();
}
#endif
