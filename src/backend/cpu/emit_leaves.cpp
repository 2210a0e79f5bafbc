#include "backend/cpu/emit_leaves.h"

#include <cstddef>
#include <numeric>

#include "backend/cpu/emit_memory.h"
#include "backend/cpu/emit_scalar.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kCacheLineBytes = 64;
int64_t knob(const char* name, int64_t value) { return getenv(name) ? atoi(getenv(name)) : value; }

Regs advanced(Regs cursor, const Regs& step) {
  for (size_t field = 0; field < cursor.size(); ++field) cursor[field] = cursor[field] + step[field];
  return cursor;
}

/// One operand as the steps of a leaf see it.
struct Stream {
  OperandMemory memory;
  int64_t field;    ///< Of its address in a cursor.
  Reg step_stride;  ///< In bytes.
};

/// Writes the code for one vector of leaves, following the steps that `Order` sets out.
class LeafWriter {
 public:
  LeafWriter(const Target& target, const Form& form, const std::vector<Stream>& streams, const Regs& cursor,
             const Reg& position_stride)
      : out_(*cursor[0].writer), target_(target), form_(form), streams_(streams), cursor_(cursor) {
    const Reg length =
        form.run ? out_.integer(*form.run) : min(cursor[Cursor::RunLeft], out_.integer(form.lanes * form.leaf_steps));
    full_steps_ = length / form.lanes;
    Reg first_position = cursor[Cursor::Position];
    if (form.is_across()) {
      columns_ = cursor[Cursor::ColumnsLeft];
    } else {
      const Reg column =
          form.period == 1 ? out_.integer(0) : out_.integer(form.period * form.width) - cursor[Cursor::ColumnsLeft];
      last_step_lanes_ = (length - full_steps_ * form.lanes) * form.period - column;
      std::vector<int64_t> lanes(form.width);
      std::iota(lanes.begin(), lanes.end(), 0);
      // Narrow lanes make the division cheap.
      const auto narrow = [&](const Reg& value) { return emit_conversion("trunc", value, DType::UInt16); };
      Reg lane = out_.sequence(DType::UInt16, lanes);
      if (form.period > 1)
        lane =
            out_.emit(lane.dtype, lane.width, "udiv {}, splat (i16 {})", (lane + narrow(column)).typed(), form.period);
      first_position = emit_conversion("zext", lane, DType::Int64) * position_stride + first_position;
    }
    place_ = {first_position, position_stride * form.lanes};
    for (const Stream& stream : streams) {
      const bool is_interleaved = stream.memory.access().is_interleaved;
      dealt_.push_back(
          is_interleaved ? stream.memory.load_interleaved(cursor[stream.field], cursor[Cursor::ColumnsLeft]) : Regs());
    }
  }

  /// Gives what the pass carries on.
  Regs run_pass(const LeafProgram::Pass& pass, const Regs& carried, bool prefetches) {
    prefetches_ = prefetches;
    const Reg groups = full_steps_ / Order::kChains;
    const Reg grouped = groups * Order::kChains;
    Regs state = out_.repeat(
        full_steps_ - grouped, fold_groups(pass, carried, groups),
        [&](const Reg& i, const Regs& before) { return fold_step(pass, carried, before, grouped + i, columns_); });
    if (last_step_lanes_) state = fold_partial_step(pass, carried, state, *last_step_lanes_);
    return call(pass.finish, concat(place_, carried, state));
  }

 private:
  Regs call(const Function& function, const Regs& arguments) const {
    return emit_call(out_, target_, function, arguments, form_.width);
  }

  Regs fold_groups(const LeafProgram::Pass& pass, const Regs& carried, const Reg& groups) const {
    static_assert(Order::kChains == 4, "the chains are merged two by two");
    Regs identity;
    for (const Number& number : pass.monoid.identity)
      identity.push_back(out_.splat(out_.constant(number), form_.width));
    if (groups.known == 0) return identity;

    const int64_t size = std::ssize(identity);
    const Regs chains =
        out_.repeat(groups, concat(identity, identity, identity, identity), [&](const Reg& group, const Regs& before) {
          const Reg first = group * Order::kChains;
          Regs after;
          for (int64_t chain = 0; chain < Order::kChains; ++chain) {
            after = concat(after, fold_step(pass, carried, slice(before, chain * size, size), first + chain, columns_));
          }
          return after;
        });
    const Function& combine = pass.monoid.combine;
    const Regs earlier = call(combine, slice(chains, 0, 2 * size));
    return call(combine, concat(earlier, call(combine, slice(chains, 2 * size, 2 * size))));
  }

  /// Lanes past the end of the run keep their state: what the body makes of their zeros need not be the identity.
  Regs fold_partial_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state,
                         const Reg& lanes) const {
    const auto fold = [&] {
      Regs after = fold_step(pass, carried, state, full_steps_, lanes);
      for (size_t i = 0; i < after.size(); ++i) {
        after[i] = emit_select(emit_lane_mask(lanes, form_.width, bytes_of(state[i].dtype)), after[i], state[i]);
      }
      return after;
    };
    return out_.choose(out_.integer(0) < lanes, fold, [&] { return state; });
  }

  Regs fold_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state, const Reg& step,
                 const LaneCount& lanes) const {
    Regs arguments;
    for (size_t i = 0; i < streams_.size(); ++i) {
      const Stream& stream = streams_[i];
      const Reg address = cursor_[stream.field] + step * stream.step_stride;
      if (prefetches_) prefetch_ahead(stream, address, step);
      arguments.push_back(dealt_[i].empty() ? stream.memory.load(address, lanes) : dealt_[i][step.known.value_or(0)]);
    }
    arguments.push_back(emit_conversion("trunc", step, DType::Int32));
    return call(pass.step, concat(arguments, carried, state));
  }

  void prefetch_ahead(const Stream& stream, const Reg& address, const Reg& step) const {
    const int64_t lane_stride = stream.memory.lane_stride().known.value_or(0);
    if (lane_stride == 0) return;
    const int64_t direction = lane_stride < 0 ? -1 : 1;
    const int64_t vector_bytes = std::abs(lane_stride) * form_.width;
    const int64_t along = knob("TF_D", 4096), across = knob("TF_A", 512);
    if (stream.memory.access().is_interleaved) {
      if (along && step.known == 0)
        for (int64_t at = 0; at < vector_bytes; at += kCacheLineBytes) stream.memory.prefetch(address + (along + at));
      return;
    }
    int64_t distance = form_.is_across() && !form_.run ? across : along;
    if (!distance) return;
    if (form_.period > 1) distance = std::max(distance, vector_bytes * form_.period * form_.leaf_steps);
    for (int64_t at = 0; at < vector_bytes; at += kCacheLineBytes)
      stream.memory.prefetch(address + direction * (distance + at));
  }

  IrWriter& out_;
  const Target& target_;
  const Form& form_;
  const std::vector<Stream>& streams_;
  const Regs& cursor_;
  Reg full_steps_;
  LaneCount columns_;
  LaneCount last_step_lanes_;
  Regs place_;
  std::vector<Regs> dealt_;  ///< For each interleaved stream, the vector of every step.
  bool prefetches_ = false;
};

}  // namespace

void emit_leaves(IrWriter& out, const Target& target, const Kernel& kernel, const LeafProgram& program,
                 const Form& form) {
  out.function("leaves", 6, [&](const Regs& arguments) {
    const int64_t operands = std::ssize(kernel.operands);
    const auto load_step = [&](size_t offset) {
      return emit_cursor_load(arguments[3] + static_cast<int64_t>(offset), operands);
    };
    const Regs outer = load_step(offsetof(LeafSteps, outer));
    const Regs inner = load_step(offsetof(LeafSteps, inner));
    const Regs lane = load_step(offsetof(LeafSteps, lane));
    const Regs run = load_step(offsetof(LeafSteps, run));
    const StateMemory states(program.monoid.dtypes(), arguments[0], arguments[1], form.width);

    std::vector<Stream> streams;
    for (const Source& source : FoldThenStore::of(kernel).elements.sources) {
      const int64_t field = Cursor::Addresses + source.index;
      const OperandMemory memory(target, kernel.operands[source.index], form.element_access[source.index], lane[field],
                                 form.width);
      streams.push_back(
          {memory, field, form.is_across() ? run[field] : memory.lane_stride() * (form.period * form.width)});
    }

    const auto fold_leaves = [&](const Reg&, const Regs& cursor) {
      LeafWriter leaf(target, form, streams, cursor, run[Cursor::Position]);
      Regs carried;
      for (const LeafProgram::Pass& pass : program.passes) {
        const int mode = knob("TF_P", 0);
        carried = leaf.run_pass(pass, carried,
                                mode == 2 || &pass == (mode ? &program.passes.front() : &program.passes.back()));
      }
      states.store(cursor[Cursor::Entry], carried);
      return advanced(cursor, inner);
    };
    out.repeat(arguments[4], emit_cursor_load(arguments[2], operands), [&](const Reg&, const Regs& cursor) {
      out.repeat(arguments[5], cursor, fold_leaves);
      return advanced(cursor, outer);
    });
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
