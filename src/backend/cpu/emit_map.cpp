#include "backend/cpu/emit_map.h"

#include "backend/cpu/emit_reader.h"
#include "backend/cpu/emit_scalar.h"
#include "backend/cpu/emit_shuffles.h"
#include "backend/cpu/emit_sweep.h"

namespace tilefold::cpu {
namespace {

class MapWriter {
 public:
  MapWriter(const Target& target, const Stage& stage, const Form& form, const Regs& arguments)
      : out_(*arguments[0].writer),
        target_(target),
        stage_(stage),
        form_(form),
        start_(emit_cursor_load(arguments[0], std::ssize(stage.operands))),
        steps_(StepRegs::load(arguments[1], std::ssize(stage.operands))),
        rows_(arguments[2]),
        columns_(arguments[3]),
        storing_(arguments[4]),
        sweep_(target, stage.outputs, start_, form.width),
        tables_(stage.operands.size()) {}

  Reg write() {
    const Reg failed = form_.period > 1 ? write_packed() : write_rows();
    // Stores that pass the cache are ordered only by a fence.
    out_.choose(
        is_streamed(),
        [&] {
          out_.statement("fence seq_cst");
          return Regs();
        },
        [] { return Regs(); });
    return failed;
  }

 private:
  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }
  Reg is_streamed() const { return out_.integer(static_cast<int64_t>(Storing::Cached)) < storing_; }

  OperandMemory memory(int64_t operand) const {
    return {target_, stage_.operands[operand], form_.output_access[operand], steps_.lane[field(operand)], form_.width};
  }

  Reg write_rows() const {
    return out_.repeat(rows_, {out_.integer(0)}, [&](const Reg& row, const Regs& failed) {
      Regs addresses;
      Regs same_all_along(stage_.operands.size());
      for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
        addresses.push_back(start_[field(i)] + row * steps_.outer[field(i)]);
        if (form_.output_access[i].step == 0 && !stage_.operands[i].is_output)
          same_all_along[i] = memory(i).load(addresses[i], {});
      }
      return Regs{write_stretch(addresses, same_all_along, columns_, failed[0])};
    })[0];
  }

  /// Takes as many rows as a vector has lanes, end to end. An operand that is the same along each row, or down each
  /// column, is first spread out to match.
  Reg write_packed() {
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      const Access::Spread spread = form_.output_access[i].spread;
      if (spread == Access::Spread::None) continue;
      const DType dtype = stage_.operands[i].dtype;
      tables_[i].emplace(std::vector{dtype}, out_.stack_buffer(form_.period * form_.width * bytes_of(dtype)),
                         out_.integer(0), form_.width);
      if (spread != Access::Spread::PerColumn) continue;
      const OperandMemory columns(target_, stage_.operands[i], form_.output_access[i], steps_.lane[field(i)],
                                  ceil_power_of_two(form_.period));
      fill_table(i, columns.load(start_[field(i)], out_.integer(form_.period)),
                 [&](int64_t element) { return element % form_.period; });
    }
    return out_.repeat(
        (rows_ + (form_.width - 1)) / form_.width, {out_.integer(0)}, [&](const Reg& group, const Regs& failed) {
          const Reg row = group * form_.width;
          const Reg rows = min(rows_ - row, out_.integer(form_.width));
          Regs addresses;
          for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
            addresses.push_back(start_[field(i)] + row * steps_.outer[field(i)]);
            if (form_.output_access[i].spread != Access::Spread::PerRow) continue;
            const OperandMemory by_row(target_, stage_.operands[i], form_.output_access[i], steps_.outer[field(i)],
                                       form_.width);
            fill_table(i, by_row.load(addresses[i], rows), [&](int64_t element) { return element / form_.period; });
          }
          return Regs{write_stretch(addresses, Regs(addresses.size()), rows * form_.period, failed[0])};
        })[0];
  }

  void fill_table(int64_t operand, const Reg& loaded, const std::function<int64_t(int64_t)>& lane_of_element) const {
    const Reg values = out_.splat(loaded, std::max<int64_t>(loaded.width, 2));
    for (int64_t first = 0; first < form_.period * form_.width; first += form_.width) {
      std::vector<int64_t> lanes = progression(form_.width, first);
      for (int64_t& lane : lanes) lane = lane_of_element(lane) % loaded.width;
      tables_[operand].value().store(out_.integer(first), {out_.shuffle(values, values, lanes)});
    }
  }

  /// Whole vectors, then a part of one. `fixed` has a value for each operand that does not change on the way.
  Reg write_stretch(const Regs& addresses, const Regs& fixed, const Reg& length, const Reg& failed) const {
    Regs streams(addresses.size());
    for (const Store& store : stage_.outputs.stores)
      streams[store.operand] = memory(store.operand).can_stream(addresses[store.operand], is_streamed());

    const auto run = [&](const Reg& first, const LaneCount& lanes, const Reg& failed_before) {
      const auto address = [&](int64_t operand) { return addresses[operand] + first * memory(operand).lane_stride(); };
      const auto load = [&](int64_t operand) {
        if (fixed[operand].writer != nullptr) return fixed[operand];
        if (const std::optional<StateMemory>& table = tables_[operand]) return table->load(first)[0];
        if (!lanes)
          memory(operand).prefetch(address(operand) + steps_.near[field(operand)], memory(operand).spanned_bytes());
        return memory(operand).load(address(operand), lanes);
      };
      const auto store = [&](int64_t operand, const Reg& value) {
        if (lanes) return memory(operand).store(address(operand), value, lanes);
        memory(operand).store_or_stream(address(operand), value, streams[operand]);
      };
      return Regs{sweep_.run(sweep_.sources(load), store, storing_, lanes, failed_before)};
    };
    const Reg vectors = length / form_.width;
    const Reg done = vectors * form_.width;
    const Regs after = out_.repeat(
        vectors, {failed}, [&](const Reg& i, const Regs& before) { return run(i * form_.width, {}, before[0]); });
    return out_.choose(
        done < length, [&] { return run(done, length - done, after[0]); }, [&] { return Regs(after); })[0];
  }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const Form& form_;
  Regs start_;
  StepRegs steps_;
  Reg rows_;
  Reg columns_;
  Reg storing_;
  SweepEmitter sweep_;
  std::vector<std::optional<StateMemory>> tables_;
};

}  // namespace

void emit_map(IrWriter& out, const Target& target, const Stage& stage, const Form& form) {
  out.function("map", 5, [&](const Regs& arguments) { return MapWriter(target, stage, form, arguments).write(); });
}

}  // namespace tilefold::cpu
