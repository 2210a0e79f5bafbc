// Fills an operator's TilingData. The tiles are chosen by Tilefold's own planner, whose source lies beside this file.

#pragma once

#include "call.h"
#include "device_binding.h"
#include "tiling_data.h"

namespace tilefold::kit {

/// Collects the results of the platform queries. If one is 0, the call fails with an error that names the query.
inline DeviceLimits LimitsOf(Call& call, int64_t coreNum, int64_t ubSize, int64_t blockSize, int64_t cacheLineSize,
                             int64_t vectorSize) {
  constexpr int64_t TREE_BYTES = 16 << 10;
  constexpr int64_t MAX_BLOCK_COUNT = 4095;
  constexpr int64_t SUB_BLOCKS = 2;
  call.Require(coreNum > 0, "platform.coreNum", "GetCoreNumAiv gave 0");
  call.Require(ubSize > 0, "platform.ubSize", "GetCoreMemSize gave 0");
  call.Require(blockSize > 0, "platform.blockSize", "GetUbBlockSize gave 0");
  call.Require(cacheLineSize > 0, "platform.cacheLineSize", "GetCacheLineSize gave 0");
  call.Require(vectorSize > 0, "platform.vectorSize", "the length of a vector register is 0");
  return {coreNum,         ubSize,    solver::smaller(TREE_BYTES, ubSize / 8), blockSize, cacheLineSize, vectorSize,
          MAX_BLOCK_COUNT, SUB_BLOCKS};
}

/// For the 910B, whose platform knows of no vector length. A call's repeat has 256 bytes there.
inline DeviceLimits MemBaseLimitsOf(Call& call, int64_t coreNum, int64_t ubSize, int64_t blockSize,
                                    int64_t cacheLineSize) {
  return without_registers(LimitsOf(call, coreNum, ubSize, blockSize, cacheLineSize, kLanes * kWordBytes));
}

/// All that a launch needs.
template <class Data>
struct Plan {
  bool isGroup = false;
  bool isEmptyTensor = false;
  bool isMixed = false;  ///< Each block is a Cube and two vector cores.
  bool meetsAtSyncAll = false;
  uint32_t blockDim = 1;
  int64_t workspaceBytes = 0;
  int32_t stageNum = 0;
  int32_t candidateNum = 1;  ///< The values that `Call::candidate` can take. It is counted only if that is set.
  Data data = {};
  EmptyTilingData<Data::Stage::SCALARS> empty = {};
};

/// A stage's space, before its axes are merged.
template <class Stage>
struct StageSpace {
  StageSpace(const Dims& shape, uint32_t reduced) : shape(shape), reduced(reduced) {}

  void Add(const Dims& axisStrides, int64_t offset = 0) {
    for (int32_t axis = 0; axis < shape.rank; ++axis) strides[operandCount][axis] = axisStrides[axis];
    offsets[operandCount++] = offset;
  }

  /// Adds an index array, which is not in memory: each element's value is its offset, and must fit in 32 bits.
  void AddIndex(const Dims& axisStrides, int64_t offset = 0) {
    Add(axisStrides, offset);
    for (int32_t axis = 0; axis < shape.rank; ++axis)
      offset += solver::larger(axisStrides[axis], 0) * (shape[axis] - 1);
    largestIndex = solver::larger(largestIndex, offset);
  }

  StridedSpace Axes() const { return {shape.rank, shape.values, reduced, operandCount, strides}; }

  Dims shape;
  uint32_t reduced;
  int32_t operandCount = 0;
  int64_t strides[Stage::OPERANDS][kMaxSpaceAxes] = {};
  int64_t offsets[Stage::OPERANDS] = {};
  int64_t largestIndex = 0;
  Scalar scalars[Stage::SCALARS] = {};
};

/// Takes an operator's versions in turn, from the most promising to STREAMING, and keeps the cheapest.
template <class Data>
class Planner {
 public:
  using Stage = typename Data::Stage;

  Planner(Call& call, const DeviceLimits& limits, Plan<Data>& plan) : call_(call), platform_(limits), best_(plan) {}

  /// Gives false if the version is to be skipped. If not, add its stages and then call End.
  bool Begin(Version version) {
    if (call_.Failed() || isSettled_) return false;
    limits_ = platform_;
    plan_ = {};
    plan_.data.version = version;
    cost_ = {};
    temporaryBytes_ = 0;
    return true;
  }

  /// Reserves workspace for an array that one stage passes to a later one. Returns its offset in elements.
  int64_t Reserve(DType dtype, const Dims& shape) {
    constexpr int64_t ALIGNMENT = 512;
    call_.CheckSize({"workspace", dtype, shape});
    const int64_t offset = temporaryBytes_;
    temporaryBytes_ += solver::rounded_up(shape.Product() * BytesOf(dtype), ALIGNMENT);
    return offset / BytesOf(dtype);
  }

  /// Plans one stage. Add stages in the order in which they run, and after all calls of Reserve.
  void Add(const StageSpace<Stage>& space, const StageNeeds& needs) {
    Add(space, needs, [&](const Pattern& pattern) { return StagePlanner(pattern, needs, limits_, Wishes()).plan(); });
  }

  /// Plans the stage of a custom operation, whose axes are not merged.
  void Bind(const StageSpace<Stage>& space, const BindingNeeds& needs) {
    Bind(space, [&](const StridedSpace& axes) { return BindingPlanner(axes, needs, limits_).plan(); });
  }

  void End() {
    if (!cost_.is_possible() && plan_.data.version != STREAMING) return;
    if (hasBest_ && bestCycles_ <= cost_.cycles()) return;
    best_ = plan_;
    hasBest_ = true;
    bestCycles_ = cost_.cycles();
    isSettled_ = cost_.settles_the_choice();
  }

  /// Chooses the Empty template for a call that has no outputs, or whose only stage has nothing to reduce.
  template <size_t COUNT>
  void Finish(const Tensor (&outputs)[COUNT]) {
    bool hasOutputs = callsBody_;
    for (const Tensor& output : outputs) hasOutputs = hasOutputs || output.shape.Product() > 0;
    if (!hasOutputs) {
      best_ = {};
      best_.isEmptyTensor = true;
    }
    if (!best_.isEmptyTensor) return;
    const Stage& stage = best_.data.stages[0];
    best_.empty = {stage.usedCoreNum,     stage.aTotal,
                   stage.aUbFactor,       stage.aBigCoreCnt,
                   stage.aBigCoreLoopCnt, stage.aSmallCoreLoopCnt,
                   stage.postBufSize,     {}};
    for (int32_t i = 0; i < Stage::SCALARS; ++i) best_.empty.scalars[i] = stage.scalars[i];
  }

 protected:
  PlanWishes Wishes() const { return {call_.blockLength, call_.candidate}; }

  /// Whether the version can still run, with a stage on this space.
  bool Admits(const StageSpace<Stage>& space) {
    if (space.shape.Product(true) >= MAX_BYTES) Refuse(space, "a stage must have fewer than 2^40 points");
    if (space.largestIndex > UINT32_MAX) Refuse(space, "a position must be less than 2^32");
    return !call_.Failed() && (cost_.is_possible() || plan_.data.version == STREAMING);
  }

  template <class Solve>
  void Add(const StageSpace<Stage>& space, const StageNeeds& needs, const Solve& solve) {
    if (!Admits(space)) return;
    const Pattern pattern = pattern_for(space.Axes(), needs);
    if (pattern.rank > Stage::RANK) return Refuse(space, "the merged axes are more than MAX_PATTERN_RANK");
    const StagePlan found = solve(pattern);
    Stage& stage = plan_.data.stages[plan_.stageNum++];
    stage.axisNum = pattern.rank;
    for (int32_t axis = 0; axis < pattern.rank; ++axis) stage.axisShape[axis] = pattern.axes[axis].extent;
    for (int32_t i = 0; i < space.operandCount; ++i) {
      for (int32_t axis = 0; axis < pattern.rank; ++axis) stage.operands[i].axisStride[axis] = pattern.stride(i, axis);
    }
    CopyFields(space, found.data, stage);
    if (found.is_empty) stage.rLoopCntTotal = 0;
    stage.sharedBufSize = found.shared_buffer_bytes;
    stage.transposes = found.transposes;
    stage.partialOffset = temporaryBytes_ / BytesOf(DType::UINT32);
    Enter(space, found);
    plan_.isEmptyTensor = plan_.stageNum == 1 && found.is_empty && HasDenseOutputs(stage, space, needs);
  }

  template <class Solve>
  void Bind(const StageSpace<Stage>& space, const Solve& solve) {
    callsBody_ = true;
    if (!Admits(space)) return;
    const StagePlan found = solve(space.Axes());
    Stage& stage = plan_.data.stages[plan_.stageNum++];
    stage.axisNum = space.shape.rank;
    for (int32_t axis = 0; axis < stage.axisNum; ++axis) {
      stage.axisShape[axis] = space.shape[axis];
      for (int32_t i = 0; i < space.operandCount; ++i) stage.operands[i].axisStride[axis] = space.strides[i][axis];
    }
    CopyFields(space, found.data, stage);
    Enter(space, found);
    plan_.isEmptyTensor = false;
  }

  void Enter(const StageSpace<Stage>& space, const StagePlan& found) {
    if (!found.is_planned()) return Refuse(space, "no tile fits the Unified Buffer");
    cost_.add(found, limits_);
    plan_.isGroup = plan_.isGroup || found.data.r_group_count > 0;
    plan_.meetsAtSyncAll = plan_.isMixed || plan_.isGroup || plan_.stageNum > 1;
    const int64_t blocks = solver::chunks_in(found.data.used_cores, plan_.isMixed ? limits_.sub_blocks : 1);
    plan_.blockDim = static_cast<uint32_t>(solver::larger(plan_.blockDim, blocks));
    plan_.workspaceBytes = solver::larger(plan_.workspaceBytes, temporaryBytes_ + found.workspace_bytes);
    plan_.candidateNum = static_cast<int32_t>(solver::larger(plan_.candidateNum, found.candidates));
  }

  DeviceLimits limits_;
  Plan<Data> plan_;  ///< Of the version that has begun.

 private:
  /// Drops the version. The call fails if there is no later one.
  void Refuse(const StageSpace<Stage>& space, const char* reason) {
    cost_.add({StagePlan::Outcome::NoRoom, {}}, limits_);
    if (plan_.data.version == STREAMING) call_.Fail({Error::SHAPE, "shape", Join(space.shape), Join(reason)});
  }

  static bool HasDenseOutputs(const Stage& stage, const StageSpace<Stage>& space, const StageNeeds& needs) {
    const int32_t axis = stage.aSplitIdx;
    bool isDense = stage.axisShape[axis] == stage.aTotal;
    for (int32_t i = needs.element_operands; i < space.operandCount; ++i)
      isDense = isDense && space.offsets[i] == 0 && (stage.operands[i].axisStride[axis] == 1 || stage.aTotal == 1);
    return isDense;
  }

  static void CopyFields(const StageSpace<Stage>& space, const tilefold::TilingData& data, Stage& stage) {
    for (int32_t i = 0; i < space.operandCount; ++i) stage.operands[i].offset = space.offsets[i];
    for (int32_t i = 0; i < Stage::SCALARS; ++i) stage.scalars[i] = space.scalars[i];
    stage.aTotal = data.a_total;
    stage.aLoopCntTotal = data.a_chunk_count;
    stage.aSplitChunkCnt = data.a_chunks_per_axis;
    stage.aBigCoreLoopCnt = data.big_core_chunks;
    stage.aSmallCoreLoopCnt = data.small_core_chunks;
    stage.aBigCoreCnt = static_cast<int32_t>(data.big_cores);
    stage.usedCoreNum = static_cast<int32_t>(data.used_cores);
    stage.aSplitIdx = static_cast<int32_t>(data.a_split_axis);
    stage.rSplitIdx = static_cast<int32_t>(data.r_split_axis);
    stage.aUbFactor = data.a_chunk_length;
    stage.rUbFactor = data.r_chunk_length;
    stage.rUbFactorAlign = data.r_padded_chunk_length;
    stage.innerAProdAlign = data.a_inner_size;
    stage.innerRProdAlign = data.r_inner_size;
    stage.rowPitch = data.row_pitch;
    stage.rLoopCntTotal = data.r_chunk_count;
    stage.preBufSize = data.element_buffer_bytes;
    stage.postBufSize = data.output_buffer_bytes;
    stage.cacheBufUbSize = data.tree_buffer_bytes;
    stage.bufferNum = static_cast<int32_t>(data.buffer_count);
    stage.rGroupCnt = data.r_group_count;
  }

  Call& call_;
  DeviceLimits platform_;
  VersionCost cost_;
  int64_t temporaryBytes_ = 0;
  Plan<Data>& best_;
  double bestCycles_ = 0;
  bool hasBest_ = false;
  bool isSettled_ = false;
  bool callsBody_ = false;  ///< A custom body is called even if there are no outputs.
};

/// Calls `visit(stage, name, value)` for the fields that the kernel will read.
template <class Data, class Visit>
void VisitFields(const Plan<Data>& plan, Visit visit) {
#define TILEFOLD_VISIT(field) visit(i, #field, static_cast<int64_t>(stage.field))
  for (int32_t i = 0; i < solver::larger(plan.stageNum, 1); ++i) {
    const typename Data::Stage& stage = plan.data.stages[i];
    TILEFOLD_VISIT(usedCoreNum);
    TILEFOLD_VISIT(aTotal);
    TILEFOLD_VISIT(aUbFactor);
    TILEFOLD_VISIT(aBigCoreCnt);
    TILEFOLD_VISIT(aBigCoreLoopCnt);
    TILEFOLD_VISIT(aSmallCoreLoopCnt);
    TILEFOLD_VISIT(postBufSize);
    if (plan.isEmptyTensor) return;
    TILEFOLD_VISIT(axisNum);
    TILEFOLD_VISIT(aLoopCntTotal);
    TILEFOLD_VISIT(aSplitChunkCnt);
    TILEFOLD_VISIT(aSplitIdx);
    TILEFOLD_VISIT(rSplitIdx);
    TILEFOLD_VISIT(rUbFactor);
    TILEFOLD_VISIT(rUbFactorAlign);
    TILEFOLD_VISIT(innerAProdAlign);
    TILEFOLD_VISIT(innerRProdAlign);
    TILEFOLD_VISIT(rowPitch);
    TILEFOLD_VISIT(rLoopCntTotal);
    TILEFOLD_VISIT(preBufSize);
    TILEFOLD_VISIT(cacheBufUbSize);
    TILEFOLD_VISIT(bufferNum);
    TILEFOLD_VISIT(rGroupCnt);
  }
#undef TILEFOLD_VISIT
}

}  // namespace tilefold::kit
