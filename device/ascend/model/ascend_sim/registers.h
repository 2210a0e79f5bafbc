// Ascend C's registers and masks, with their loads from the Unified Buffer and their stores to it.

#pragma once

#include "ascend_sim/language.h"

namespace AscendC {
namespace Reg {

struct DefaultType {};
struct RegTrait {
  int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne = {1};

template <class T, const RegTrait& kTrait = RegTraitNumOne>
struct RegTensor : ascend_sim::Register {
  using ActualT = T;
  RegTensor() { ascend_sim::core().declare_register(); }
};

struct MaskReg : ascend_sim::Register {
  MaskReg() { ascend_sim::core().declare_register(); }
};

enum class MaskMergeMode : uint8_t { UNKNOWN, MERGING, ZEROING };
enum class MaskPattern : uint8_t { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF };
enum class PostLiteral : uint8_t { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class MemType : uint8_t { VEC_STORE, VEC_LOAD, VEC_ALL };
enum class LoadDist : uint8_t {
  DIST_NORM,
  DIST_BRC_B8,
  DIST_BRC_B16,
  DIST_BRC_B32,
  DIST_UNPACK_B8,
  DIST_UNPACK_B16,
  DIST_UNPACK_B32,
  DIST_UNPACK4_B8,
  DIST_BLK,
};
enum class StoreDist : uint8_t {
  DIST_NORM,
  DIST_NORM_B8,
  DIST_NORM_B16,
  DIST_NORM_B32,
  DIST_FIRST_ELEMENT_B8,
  DIST_FIRST_ELEMENT_B16,
  DIST_FIRST_ELEMENT_B32,
  DIST_PACK_B16,
  DIST_PACK_B32,
  DIST_PACK_B64,
  DIST_PACK4_B32,
};

namespace detail {

using Mode = ascend_sim::Access::Mode;

/// The element type of register `R`, which `T` must be if it is given.
template <class T, class R>
struct Checked {
  using Type = typename R::ActualT;
  static_assert(ascend_sim::kIsOneOf<T, DefaultType, Type>, "T is not the register's element type");
};
template <class T, class R>
using Element = typename Checked<T, R>::Type;

constexpr ascend_sim::Access AccessOf(LoadDist dist, int bytes) {
  const ascend_sim::Access all[] = {{Mode::Aligned, bytes, bytes}, {Mode::OneItem, 1, 1}, {Mode::OneItem, 2, 2},
                                    {Mode::OneItem, 4, 4},         {Mode::Aligned, 1, 2}, {Mode::Aligned, 2, 4},
                                    {Mode::Aligned, 4, 8},         {Mode::Aligned, 1, 4}, {Mode::OneBlock, 32, 32}};
  return all[static_cast<int>(dist)];
}

constexpr ascend_sim::Access AccessOf(StoreDist dist, int bytes) {
  const ascend_sim::Access all[] = {{Mode::Aligned, bytes, bytes}, {Mode::Aligned, 1, 1}, {Mode::Aligned, 2, 2},
                                    {Mode::Aligned, 4, 4},         {Mode::OneItem, 1, 1}, {Mode::OneItem, 2, 2},
                                    {Mode::OneItem, 4, 4},         {Mode::Aligned, 1, 2}, {Mode::Aligned, 2, 4},
                                    {Mode::Aligned, 4, 8},         {Mode::Aligned, 1, 4}};
  return all[static_cast<int>(dist)];
}

}  // namespace detail

/// Masks the first `count` lanes, and subtracts the number of lanes that it has set from `count`.
template <class T, const RegTrait& kTrait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& count) {
  constexpr uint32_t kLanes = ascend_sim::kVectorBytes / sizeof(T);
  MaskReg mask;
  ascend_sim::core().make_mask(mask, sizeof(T), count, 1);
  count -= count < kLanes ? count : kLanes;
  return mask;
}

template <class T, MaskPattern kPattern = MaskPattern::ALL, const RegTrait& kTrait = RegTraitNumOne>
MaskReg CreateMask() {
  constexpr uint32_t kLanes = ascend_sim::kVectorBytes / sizeof(T);
  constexpr uint32_t kCounts[] = {kLanes, 1, 2, 3, 4, 8, 16, 32, 64, 128, kLanes, kLanes, kLanes / 2, kLanes / 4, 0};
  constexpr bool kSkips = kPattern == MaskPattern::M3 || kPattern == MaskPattern::M4;
  MaskReg mask;
  ascend_sim::core().make_mask(mask, sizeof(T), kCounts[static_cast<int>(kPattern)],
                               kSkips ? 3 + static_cast<int>(kPattern == MaskPattern::M4) : 1);
  return mask;
}

template <class T = DefaultType, LoadDist kDist = LoadDist::DIST_NORM, class R>
void LoadAlign(R& dst, T* src) {
  ascend_sim::core().load(dst, src, detail::AccessOf(kDist, sizeof(detail::Element<T, R>)));
}
template <class T = DefaultType, PostLiteral kPost, LoadDist kDist = LoadDist::DIST_NORM, class R>
void LoadAlign(R& dst, T*& src, int32_t step) {
  LoadAlign<T, kDist>(dst, kPost == PostLiteral::POST_MODE_UPDATE ? src : src + step);
  if (kPost == PostLiteral::POST_MODE_UPDATE) src += step;
}

template <class T = DefaultType, StoreDist kDist = StoreDist::DIST_NORM, class R>
void StoreAlign(T* dst, R& src, MaskReg& mask) {
  ascend_sim::core().store(dst, src, &mask, detail::AccessOf(kDist, sizeof(detail::Element<T, R>)));
}
template <class T = DefaultType, PostLiteral kPost, StoreDist kDist = StoreDist::DIST_NORM, class R>
void StoreAlign(T*& dst, R& src, int32_t step, MaskReg& mask) {
  StoreAlign<T, kDist>(kPost == PostLiteral::POST_MODE_UPDATE ? dst : dst + step, src, mask);
  if (kPost == PostLiteral::POST_MODE_UPDATE) dst += step;
}

template <class T = DefaultType, class R>
void Load(R& dst, T* src) {
  ascend_sim::core().load(dst, src, {detail::Mode::Unaligned, sizeof(detail::Element<T, R>), sizeof(T)});
}
template <class T = DefaultType, class R>
void Store(T* dst, R& src, uint32_t count = ascend_sim::kVectorBytes / sizeof(T)) {
  const MaskReg mask = UpdateMask<T>(count);
  ascend_sim::core().store(dst, src, &mask, {detail::Mode::Unaligned, sizeof(detail::Element<T, R>), sizeof(T)});
}

struct UnalignRegForLoad {
  bool isPrimed = false;
};

template <class T>
void LoadUnAlignPre(UnalignRegForLoad& state, T*) {
  state.isPrimed = true;
}
template <class T = DefaultType, class R>
void LoadUnAlign(R& dst, UnalignRegForLoad& state, T* src) {
  if (!state.isPrimed) ascend_sim::core().refuse("LoadUnAlign has no LoadUnAlignPre before it");
  Load<T>(dst, src);
}

/// The device holds back the end of each store for the next. The model holds back all of it.
struct UnalignRegForStore {
  ascend_sim::Register held;
  MaskReg mask;
  void* address = nullptr;
};

template <class T>
void StoreUnAlignPost(T*& dst, UnalignRegForStore& state, int32_t step) {
  if (state.address != nullptr)
    ascend_sim::core().store(state.address, state.held, &state.mask, {detail::Mode::Unaligned, sizeof(T), sizeof(T)});
  state.address = nullptr;
  dst += step;
}
template <class T = DefaultType, class R>
void StoreUnAlign(T*& dst, R& src, UnalignRegForStore& state, uint32_t count) {
  T* const address = dst;
  StoreUnAlignPost<detail::Element<T, R>>(dst, state, static_cast<int32_t>(count));
  state = {src, UpdateMask<T>(count), address};
}

template <MemType kFirst, MemType kThen>
void LocalMemBar() {
  static_assert(kFirst != MemType::VEC_LOAD || kThen == MemType::VEC_STORE, "loads need no barrier between them");
  if (kFirst != MemType::VEC_LOAD && kThen != MemType::VEC_STORE) ascend_sim::core().fence_stores();
}

}  // namespace Reg

namespace MicroAPI = Reg;

}  // namespace AscendC
