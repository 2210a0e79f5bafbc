// Loads and stores of vectors.

#pragma once

#include "geometry.h"

// A model of the device defines this, to check each access.
#ifndef TILEFOLD_WATCH
#define TILEFOLD_WATCH(address, bytes, alignment, is_store)
#endif
#ifndef TILEFOLD_DYNAMIC_SHARED
#define TILEFOLD_DYNAMIC_SHARED extern __shared__
#endif

/// The teams' scratch space, and then a resident kernel's tile.
TILEFOLD_DYNAMIC_SHARED __align__(16) char block_memory[];

namespace tilefold::gpu {

template <class T>
TILEFOLD_INLINE T read(const void* address) {
  TILEFOLD_WATCH(address, sizeof(T), alignof(T), false);
  return *static_cast<const T*>(address);
}

template <class T>
TILEFOLD_INLINE void write(void* address, const T& value) {
  TILEFOLD_WATCH(address, sizeof(T), alignof(T), true);
  *static_cast<T*>(address) = value;
}

template <class T>
TILEFOLD_INLINE T* pointer(int64_t address) {
  return reinterpret_cast<T*>(address);
}

/// One instruction moves up to 16 bytes, if they are aligned.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Vector {
  T lanes[kLanes];
};

/// How an operand's lanes lie in memory.
enum class Access : uint8_t {
  Dense,     ///< Side by side, and aligned as a vector.
  Reversed,  ///< The same, with the last lane first.
  Same,      ///< All are one element.
  Strided,
  Bytes,    ///< Not even an element is aligned.
  Swapped,  ///< The same, in the other byte order.
  Index,    ///< An index array, which is not in memory: each element's value is its address.
};

/// Operand `kOperand` of a stage, as `kLanes` elements of `T`.
template <int kOperand, class T, int kLanes, Access kAccess, bool kIsLocal = false>
class Operand {
 public:
  using Lanes = Vector<T, kLanes>;

  template <class S>
  static TILEFOLD_INLINE Lanes load(const Part<S>& part, const Place<S>& place) {
    if constexpr (kIsPacked) {
      return !S::kIsRagged || place.lanes == kLanes
                 ? in_lane_order(read<Lanes>(address_of(part, place, 0) - kLeadBytes))
                 : gathered(part, place);
    } else {
      return gathered(part, place);
    }
  }

  /// Stores one field of each lane's values.
  template <class S, class Values, class Field>
  static TILEFOLD_INLINE void store(const Part<S>& part, const Place<S>& place, const Values (&values)[kLanes],
                                    Field Values::* field) {
    Lanes vector;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) vector.lanes[lane] = values[lane].*field;
    if (kIsPacked && place.has(kLanes - 1)) {
      write(address_of(part, place, 0) - kLeadBytes, in_lane_order(vector));
    } else if (!kIsPacked || S::kIsRagged) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (place.has(lane)) store_lane(address_of(part, place, lane), vector.lanes[lane]);
      }
    }
  }

 private:
  static constexpr bool kIsPacked = kAccess == Access::Dense || kAccess == Access::Reversed;
  static constexpr bool kIsBytewise = kAccess == Access::Bytes || kAccess == Access::Swapped;
  static constexpr int kLeadBytes = kAccess == Access::Reversed ? (kLanes - 1) * sizeof(T) : 0;
  using Bytes = Vector<uint8_t, sizeof(T)>;

  static TILEFOLD_INLINE int byte_in_memory(int byte) {
    return kAccess == Access::Swapped ? static_cast<int>(sizeof(T)) - 1 - byte : byte;
  }

  static TILEFOLD_INLINE Lanes in_lane_order(const Lanes& vector) {
    Lanes ordered;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      ordered.lanes[lane] = vector.lanes[kAccess == Access::Reversed ? kLanes - 1 - lane : lane];
    return ordered;
  }

  template <class S>
  static TILEFOLD_INLINE Lanes gathered(const Part<S>& part, const Place<S>& place) {
    Lanes vector;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      const bool exists = kAccess != Access::Same && (!S::kIsRagged || lane < place.lanes);
      vector.lanes[lane] = load_lane(part, place, exists ? lane : 0);
    }
    return vector;
  }

  template <class S>
  static TILEFOLD_INLINE typename S::Offset offset_of(const Part<S>& part, const Place<S>& place, int lane) {
    const auto stride = static_cast<typename S::Index>(part.arguments.lane_stride_bytes[kOperand]);
    return static_cast<typename S::Offset>(place.offsets[kOperand] + lane * stride);
  }

  template <class S>
  static TILEFOLD_INLINE char* address_of(const Part<S>& part, const Place<S>& place, int lane) {
    const int64_t address = part.arguments.addresses[kOperand];
    return (kIsLocal ? part.local + address : pointer<char>(address)) + offset_of(part, place, lane);
  }

  template <class S>
  static TILEFOLD_INLINE T load_lane(const Part<S>& part, const Place<S>& place, int lane) {
    if constexpr (kAccess == Access::Index) {
      return part.arguments.addresses[kOperand] + offset_of(part, place, lane);
    } else if constexpr (kIsBytewise) {
      Bytes bytes;
#pragma unroll
      for (int byte = 0; byte < static_cast<int>(sizeof(T)); ++byte)
        bytes.lanes[byte] = read<uint8_t>(address_of(part, place, lane) + byte_in_memory(byte));
      return op::Bitcast<T>(bytes);
    } else {
      return read<T>(address_of(part, place, lane));
    }
  }

  static TILEFOLD_INLINE void store_lane(char* address, T value) {
    if constexpr (kIsBytewise) {
      const auto bytes = op::Bitcast<Bytes>(value);
#pragma unroll
      for (int byte = 0; byte < static_cast<int>(sizeof(T)); ++byte)
        write(address + byte_in_memory(byte), bytes.lanes[byte]);
    } else {
      write(address, value);
    }
  }
};

/// Reads a scalar argument from the low bits of its 64-bit word.
template <class T>
TILEFOLD_INLINE T scalar(int64_t word) {
  return op::Bitcast<T>(word);
}

}  // namespace tilefold::gpu
