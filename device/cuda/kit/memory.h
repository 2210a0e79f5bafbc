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
  /// Strided, but a thread's successive vectors lie side by side, so it loads them all at once for each lane.
  Crosswise,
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
                 ? in_lane_order(read_vector(address_of(part, place, 0) - kLeadBytes))
                 : gathered(part, place);
    } else if constexpr (kAccess == Access::Crosswise) {
      // Every step asks for the same loads, and the compiler keeps one of each.
      Lanes vector;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const char* const address = address_of(part, place, !S::kIsRagged || lane < place.lanes ? lane : 0);
        vector.lanes[lane] = read<Vector<T, S::kSteps>>(address).lanes[place.step];
      }
      return vector;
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
    if (kIsPacked && place.stores(kLanes - 1)) {
      write(address_of(part, place, 0) - kLeadBytes, in_lane_order(vector));
    } else if (!kIsPacked || S::kIsRagged) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (place.stores(lane)) store_lane(address_of(part, place, lane), vector.lanes[lane]);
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

  /// Halves are taken out of whole words, since a bfloat16 then becomes a float in one instruction rather than three.
  static TILEFOLD_INLINE Lanes read_vector(const char* address) {
    if constexpr (sizeof(T) == 2 && kLanes > 1) {
      const auto words = read<Vector<uint32_t, kLanes / 2>>(address);
      Lanes vector;
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        vector.lanes[lane] = static_cast<T>(words.lanes[lane / 2] >> lane % 2 * 16);
      return vector;
    } else {
      return read<Lanes>(address);
    }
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
  static TILEFOLD_INLINE auto offset_of(const Part<S>& part, const Place<S>& place, int lane) {
    return as_signed((place.skipped + lane) * part.lane_stride(kOperand));
  }

  template <class S>
  static TILEFOLD_INLINE char* address_of(const Part<S>& part, const Place<S>& place, int lane) {
    const int64_t address = part.arguments.addresses[kOperand];
    char* const first = (kIsLocal ? part.local + address : pointer<char>(address)) + as_signed(place.offsets[kOperand]);
    return first + offset_of(part, place, lane);
  }

  template <class S>
  static TILEFOLD_INLINE T load_lane(const Part<S>& part, const Place<S>& place, int lane) {
    if constexpr (kAccess == Access::Index) {
      return part.arguments.addresses[kOperand] + as_signed(place.offsets[kOperand]) + offset_of(part, place, lane);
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

/// An operand in the thread's registers. The field has a vector for each step or, if the value is the same all along
/// the row, just one.
template <auto kField, class T, int kLanes>
struct Held {
  using Lanes = Vector<T, kLanes>;

  template <class S>
  static TILEFOLD_INLINE Lanes load(const Part<S>& part, const Place<S>& place) {
    const auto& held = vector_at(part, place);
    Lanes vector;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) vector.lanes[lane] = held.lanes[lane % (sizeof(held) / sizeof(T))];
    return vector;
  }

  template <class S, class Values, class Field>
  static TILEFOLD_INLINE void store(const Part<S>& part, const Place<S>& place, const Values (&values)[kLanes],
                                    Field Values::* field) {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) vector_at(part, place).lanes[lane] = values[lane].*field;
  }

  template <class S>
  static TILEFOLD_INLINE auto& vector_at(const Part<S>& part, const Place<S>& place) {
    auto& vectors = part.registers->*kField;
    return vectors[sizeof(vectors) == sizeof(vectors[0]) ? 0 : place.step];
  }
};

/// An operand in memory, which later stages find in registers.
template <class InMemory, class InRegisters>
struct AlsoHeld {
  using Lanes = typename InMemory::Lanes;

  template <class S>
  static TILEFOLD_INLINE Lanes load(const Part<S>& part, const Place<S>& place) {
    return InRegisters::vector_at(part, place) = InMemory::load(part, place);
  }

  template <class S, class Values, class Field>
  static TILEFOLD_INLINE void store(const Part<S>& part, const Place<S>& place, const Values& values, Field field) {
    InMemory::store(part, place, values, field);
    InRegisters::store(part, place, values, field);
  }
};

/// Op::Load. Any address outside the array stands for its first.
template <class T>
TILEFOLD_INLINE T load_clamped(int64_t address, int64_t first, int64_t last) {
  const int64_t chosen = op::Sub<uint64_t>(address, first) <= op::Sub<uint64_t>(last, first) ? address : first;
  if (chosen % sizeof(T) == 0) return read<T>(pointer<T>(chosen));
  Vector<uint8_t, sizeof(T)> bytes;
#pragma unroll
  for (int byte = 0; byte < static_cast<int>(sizeof(T)); ++byte)
    bytes.lanes[byte] = read<uint8_t>(pointer<uint8_t>(chosen) + byte);
  return op::Bitcast<T>(bytes);
}

/// Reads a scalar argument from the low bits of its 64-bit word.
template <class T>
TILEFOLD_INLINE T scalar(int64_t word) {
  return op::Bitcast<T>(word);
}

}  // namespace tilefold::gpu
