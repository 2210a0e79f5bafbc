#include <algorithm>

#include "backend/cpu/codegen/ir/memory.h"
#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/leaves.h"
#include "backend/cpu/codegen/module.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

Reg chunks_of(const Reg& count, int64_t divisor) { return (count + (divisor - 1)) / divisor; }

Reg levels_of(const Reg& count) {
  IrWriter& out = *count.writer;
  return out.integer(64) -
         out.emit(DType::Int64, 1, "{}", out.call("i64", "llvm.ctlz.i64", {(count + -1).typed(), "i1 0"}));
}

/// The width of vectors in all functions but `leaves`. States may be far wider than elements, and a vector of many
/// registers is slow to compile and no faster to run.
int64_t state_width(const Target& target, const FoldForm& form, const Monoid& monoid) {
  const int64_t widest = bytes_of(std::ranges::max(monoid.dtypes(), {}, bytes_of));
  return std::min(form.width, 2 * target.vector_bytes / widest);
}

class FoldWriter {
 public:
  FoldWriter(IrWriter& out, const Target& target, const Stage& stage, const FoldForm& form)
      : out_(out),
        target_(target),
        stage_(stage),
        form_(form),
        program_(LeafProgram::of(target, stage, form.is_buffered())),
        width_(state_width(target, form, program_.monoid)) {}

  void write() {
    emit_leaves(out_, target_, stage_, program_, form_);
    out_.function("merge", 6, [&](const Regs& a) { return merge(states(a), a[2], a[3], a[4], a[5]); });
    out_.function("fold_lanes", 3, [&](const Regs& a) { return fold_lanes(states(a), a[2]); });
    out_.function("finish", 6, [&](const Regs& a) { return finish(states(a), a[2], a[3], a[4], a[5]); });
  }

 private:
  StateMemory states(const Regs& arguments) const {
    return {program_.monoid.dtypes(), arguments[0], arguments[1], width_};
  }

  Regs combine(const Regs& earlier, const Regs& later) {
    return emit_call(out_, target_, program_.monoid.combine, concat(earlier, later), width_);
  }

  /// Level by level, each block is combined with its neighbour. That builds the tree of `tree_split` from its leaves
  /// up.
  Reg merge(const StateMemory& states, const Reg& first, const Reg& entries, const Reg& count, const Reg& pitch) {
    const Reg vectors = chunks_of(entries, width_);
    out_.repeat(levels_of(count), {count, pitch}, [&](const Reg&, const Regs& level) {
      const Reg& blocks = level[0];
      const Reg& gap = level[1];
      out_.for_each(blocks / 2, [&](const Reg& pair) {
        const Reg block = first + pair * (gap * 2);
        out_.for_each(rolled(vectors), [&](const Reg& vector) {
          const Reg entry = block + vector * width_;
          const Regs earlier = states.load(entry);
          states.store(entry, combine(earlier, states.load(entry + gap)));
        });
      });
      return Regs{chunks_of(blocks, 2), gap * 2};
    });
    return out_.integer(0);
  }

  /// Each level merges neighbouring entries, two vectors into one, so that every instruction serves several outputs.
  Reg fold_lanes(const StateMemory& states, const Reg& slots) {
    if (form_.has_output_per_lane()) return out_.integer(0);
    const Reg levels = rolled(out_.integer(ceil_log2(form_.width)));
    out_.repeat(levels, {slots * (form_.width / width_)}, [&](const Reg&, const Regs& vectors) {
      const Reg pairs = chunks_of(vectors[0], 2);
      const Reg last = vectors[0] + -1;
      out_.for_each(pairs, [&](const Reg& pair) {
        const Regs a = states.load(pair * (2 * width_));
        const Regs b = states.load(min(pair * 2 + 1, last) * width_);
        Regs even;
        Regs odd;
        for (size_t i = 0; i < a.size(); ++i) {
          even.push_back(emit_every_other(a[i], b[i], 0));
          odd.push_back(emit_every_other(a[i], b[i], 1));
        }
        states.store(pair * width_, combine(even, odd));
      });
      return Regs{pairs};
    });
    return out_.integer(0);
  }

  Reg finish(const StateMemory& states, const Reg& start_address, const Reg& lane_address, const Reg& count,
             const Reg& storing) {
    const Regs start = emit_cursor_load(start_address, std::ssize(stage_.operands));
    const Regs lane = emit_cursor_load(lane_address, std::ssize(stage_.operands));
    const SweepEmitter sweep(target_, stage_.outputs, start);
    const auto memory = [&](int64_t operand) {
      return OperandMemory(target_, stage_.operands[operand], form_.output_access[operand],
                           lane[Cursor::Addresses + operand], width_);
    };

    return out_.repeat(chunks_of(count, width_), {out_.integer(0)}, [&](const Reg& vector, const Regs& failed) {
      const Reg first = vector * width_;
      const Reg lanes = count - first;
      const auto address = [&](int64_t operand) {
        return start[Cursor::Addresses + operand] + first * memory(operand).lane_stride();
      };
      const auto load = [&](int64_t operand) { return memory(operand).load(address(operand), lanes); };
      const auto store = [&](int64_t operand, const Reg& value) {
        memory(operand).store(address(operand), value, lanes);
      };
      return Regs{sweep.run(width_, sweep.sources(load, states.load(start[Cursor::Entry] + first)), store, storing,
                            lanes, failed[0])};
    })[0];
  }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const FoldForm& form_;
  LeafProgram program_;
  int64_t width_;
};

}  // namespace

void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const FoldForm& form) {
  FoldWriter(out, target, stage, form).write();
}

}  // namespace tilefold::cpu
