#include "backend/cpu/codegen/ir/reader.h"
#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/module.h"

namespace tilefold::cpu {
namespace {

/// One row, or several that are packed.
struct Stretch {
  Regs addresses;
  Regs fixed;  ///< The value of each operand that is constant along the stretch.
  Reg length;
};

class MapWriter {
 public:
  MapWriter(const Target& target, const Stage& stage, const MapForm& form, const Regs& arguments)
      : out_(*arguments[0].writer),
        target_(target),
        stage_(stage),
        form_(form),
        start_(emit_cursor_load(arguments[0], std::ssize(stage.operands))),
        steps_(StepRegs::load(arguments[1], std::ssize(stage.operands))),
        rows_(arguments[2]),
        columns_(arguments[3]),
        storing_(arguments[4]),
        sweep_(target, stage.outputs, start_),
        tables_(stage.operands.size()) {}

  Reg write() {
    return form_.loop.visit([&](const MapAlong& own) { return write_rows(own); },
                            [&](const MapShort&) { return write_short_rows(); },
                            [&](const MapPacked& own) { return write_packed(own); });
  }

 private:
  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }

  OperandMemory memory(int64_t operand, int64_t width) const {
    return {target_, stage_.operands[operand], form_.access[operand], steps_.lane[field(operand)], width};
  }

  Reg write_rows(const MapAlong& loop) {
    is_cached_ = loop.is_cached;
    return out_.repeat(rows_, {out_.integer(0)},
                       [&](const Reg& row, const Regs& failed) { return Regs{write_row(row_at(row), failed[0])}; })[0];
  }

  Stretch row_at(const Reg& row) const {
    Stretch stretch{{}, Regs(stage_.operands.size()), columns_};
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      stretch.addresses.push_back(start_[field(i)] + row * steps_.outer[field(i)]);
      if (form_.access[i].step == 0 && !stage_.operands[i].is_output)
        stretch.fixed[i] = memory(i, 1).load(stretch.addresses[i], {});
    }
    return stretch;
  }

  /// The last vector is computed first and stored last, so that an operation in place loads no element that it has
  /// stored.
  Reg write_short_rows() const {
    using Storer = std::function<void(int64_t operand, const Reg& address, const Reg& value)>;
    const Reg last = columns_ + -form_.width;
    return out_.repeat(rows_, {out_.integer(0)}, [&](const Reg& index, const Regs& so_far) {
      Stretch row = row_at(index);
      for (Reg& value : row.fixed) value = value.writer != nullptr ? out_.splat(value, form_.width) : value;
      const auto compute = [&](const Reg& first, const Storer& store, const Regs& failed) {
        const auto address = [&](int64_t i) { return row.addresses[i] + first * memory(i, form_.width).lane_stride(); };
        const auto load = [&](int64_t i) {
          emit_prefetch(address(i) + steps_.near[field(i)], memory(i, form_.width).spanned_bytes());
          return row.fixed[i].writer != nullptr ? row.fixed[i] : memory(i, form_.width).load(address(i), {});
        };
        const auto store_here = [&](int64_t i, const Reg& value) { store(i, address(i), value); };
        return Regs{sweep_.run(form_.width, sweep_.sources(load), store_here, storing_, {}, failed[0])};
      };
      const Storer store = [&](int64_t i, const Reg& address, const Reg& value) {
        memory(i, form_.width).store(address, value, {});
      };
      Regs held(stage_.operands.size());
      Regs failed = compute(last, [&](int64_t i, const Reg&, const Reg& value) { held[i] = value; }, so_far);
      failed = out_.repeat((columns_ + -1) / form_.width, failed, [&](const Reg& vector, const Regs& before) {
        return compute(vector * form_.width, store, before);
      });
      out_.when(stage_.outputs.checks.empty() ? out_.integer(1) : out_.integer(0) < storing_, [&] {
        for (const auto& [i, value] : stage_.outputs.stores)
          store(i, row.addresses[i] + last * memory(i, form_.width).lane_stride(), held[i]);
      });
      return failed;
    })[0];
  }

  /// Takes as many rows at a time as a vector has lanes, so that they make whole vectors. An operand that is broadcast
  /// is first expanded into a table on the stack.
  Reg write_packed(const MapPacked& loop) {
    using enum MapPacked::Broadcast;
    const int64_t max_columns = loop.columns.value_or(kMaxPackedColumns);
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      is_cached_.push_back(loop.broadcasts[i] != None);
      if (loop.broadcasts[i] == None) continue;
      tables_[i] = out_.stack_buffer((max_columns + 1) * form_.width * bytes_of(stage_.operands[i].dtype));
      if (loop.broadcasts[i] == PerColumn) expand_columns(i, loop.columns);
    }
    return out_.repeat(
        (rows_ + (form_.width - 1)) / form_.width, {out_.integer(0)}, [&](const Reg& group, const Regs& failed) {
          const Reg row = group * form_.width;
          const Reg rows = min(rows_ - row, out_.integer(form_.width));
          Regs addresses;
          for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
            addresses.push_back(start_[field(i)] + row * steps_.outer[field(i)]);
            if (loop.broadcasts[i] == PerRow) expand_rows(i, loop.columns, addresses[i], rows);
          }
          const Reg length = rows * (loop.columns ? out_.integer(*loop.columns) : columns_);
          return Regs{write_range({addresses, Regs(addresses.size()), length}, out_.integer(0), length, failed[0])};
        })[0];
  }

  void expand_columns(int64_t operand, std::optional<int64_t> fixed_columns) const {
    const Reg& start = start_[field(operand)];
    if (fixed_columns) {
      const int64_t count = *fixed_columns;
      return fill_table(operand, count, memory(operand, ceil_power_of_two(count)).load(start, out_.integer(count)),
                        [&](int64_t element) { return element % count; });
    }
    const OperandMemory columns = memory(operand, form_.width);
    out_.for_each(min(rows_, out_.integer(form_.width)), [&](const Reg& row) {
      fill_row(operand, row, [&](const Reg& column) {
        return columns.load(start + column * columns.lane_stride(), columns_ - column);
      });
    });
  }

  void expand_rows(int64_t operand, std::optional<int64_t> fixed_columns, const Reg& start, const Reg& rows) const {
    const Reg& stride = steps_.outer[field(operand)];
    if (fixed_columns) {
      const int64_t count = *fixed_columns;
      const OperandMemory by_row(target_, stage_.operands[operand], form_.access[operand], stride, form_.width);
      return fill_table(operand, count, by_row.load(start, rows), [&](int64_t element) { return element / count; });
    }
    const OperandMemory one(target_, stage_.operands[operand], Access{0}, stride, 1);
    out_.for_each(rows, [&](const Reg& row) {
      const Reg value = out_.splat(one.load(start + row * stride, {}), form_.width);
      fill_row(operand, row, [&](const Reg&) -> const Reg& { return value; });
    });
  }

  /// A row's last vector spills into the next row, which is filled later.
  void fill_row(int64_t operand, const Reg& row, const std::function<Reg(const Reg& column)>& vector_at) const {
    out_.for_each((columns_ + (form_.width - 1)) / form_.width, [&](const Reg& i) {
      table_memory(operand, form_.width).store(row * columns_ + i * form_.width, {vector_at(i * form_.width)});
    });
  }

  StateMemory table_memory(int64_t operand, int64_t width) const {
    return {{stage_.operands[operand].dtype}, tables_[operand], out_.integer(0), width};
  }

  void fill_table(int64_t operand, int64_t columns, const Reg& loaded,
                  const std::function<int64_t(int64_t)>& lane_of_element) const {
    const Reg values = out_.splat(loaded, std::max<int64_t>(loaded.width, 2));
    for (int64_t first = 0; first < columns * form_.width; first += form_.width) {
      std::vector<int64_t> lanes = progression(form_.width, first);
      for (int64_t& lane : lanes) lane = lane_of_element(lane) % loaded.width;
      table_memory(operand, form_.width).store(out_.integer(first), {out_.shuffle(values, values, lanes)});
    }
  }

  /// How many elements of a long stretch come before the first whose store is aligned.
  Reg head_of(const Stretch& stretch) const {
    constexpr int64_t kMinAlignedLength = 256;
    const int64_t operand = stage_.outputs.stores.at(0).operand;
    const OperandMemory target = memory(operand, form_.width);
    const Reg gap = out_.emit(DType::Int64, 1, "and {}, {}", (out_.integer(0) - stretch.addresses[operand]).typed(),
                              std::min(target.vector_bytes(), kCacheLineBytes) - 1);
    return emit_select(stretch.length < out_.integer(kMinAlignedLength), out_.integer(0), gap / target.item_bytes());
  }

  Reg write_row(const Stretch& stretch, const Reg& failed) const {
    if (stage_.outputs.stores.empty()) return write_range(stretch, out_.integer(0), stretch.length, failed);
    const Reg head = head_of(stretch);
    const Reg has_head = min(head, out_.integer(1));
    return out_.repeat(has_head + 1, {out_.integer(0), failed}, [&](const Reg& part, const Regs& before) {
      const Reg end = emit_select(part < has_head, head, stretch.length);
      return Regs{end, write_range(stretch, before[0], end, before[1])};
    })[1];
  }

  /// Whole vectors, and then narrower ones for what is left.
  Reg write_range(const Stretch& stretch, const Reg& begin, const Reg& end, const Reg& failed) const {
    Stretch rest = stretch;
    Regs streams(rest.addresses.size());
    Regs ahead;
    for (int64_t i = 0; i < std::ssize(streams); ++i) {
      const OperandMemory operand = memory(i, form_.width);
      rest.addresses[i] = rest.addresses[i] + operand.lane_stride() * begin;
      ahead.push_back(rest.addresses[i] + steps_.near[field(i)]);
      if (rest.fixed[i].writer != nullptr) rest.fixed[i] = out_.splat(rest.fixed[i], form_.width);
      if (!stage_.operands[i].is_output) continue;
      const bool stays_cached = std::ranges::count(form_.overwritten, i) > 0;
      streams[i] =
          stays_cached ? out_.integer(0) : operand.can_stream(rest.addresses[i], emit_wants_streaming(storing_));
    }
    const Reg vectors = (end - begin) / form_.width;
    const Regs after = out_.repeat(vectors, {failed}, [&](const Reg& i, const Regs& before) {
      prefetch(ahead, i * form_.width);
      return Regs{write_vector(rest, i * form_.width, {}, streams, before[0])};
    });

    const Reg done = begin + vectors * form_.width;
    const Reg last = max(stretch.length + -form_.tail_width, out_.integer(0));
    const Reg may_overlap =
        out_.emit(DType::Bool, 1, "icmp eq {}, {}", storing_.typed(), static_cast<int64_t>(Storing::Cached));
    const Reg latest = emit_select(may_overlap, last, end);
    const Reg limit = emit_select(may_overlap, stretch.length, end);
    return out_.repeat((end - done + (form_.tail_width - 1)) / form_.tail_width, after,
                       [&](const Reg& i, const Regs& before) {
                         const Reg first = min(done + i * form_.tail_width, latest);
                         return Regs{write_vector(stretch, first, limit - first, {}, before[0])};
                       })[0];
  }

  void prefetch(const Regs& addresses, const Reg& first) const {
    for (int64_t i = 0; stage_.outputs.loads(i); ++i) {
      const OperandMemory operand = memory(i, form_.width);
      if (!is_cached_[i]) emit_prefetch(addresses[i] + first * operand.lane_stride(), operand.spanned_bytes());
    }
    for (const Store& store : stage_.outputs.stores) {
      const OperandMemory operand = memory(store.operand, form_.width);
      const Reg is_wanted = out_.emit(DType::Bool, 1, "icmp ne {}, 0", steps_.near[field(store.operand)].typed());
      out_.when(is_wanted, [&] {
        emit_prefetch(addresses[store.operand] + first * operand.lane_stride(), operand.spanned_bytes());
      });
    }
  }

  Reg write_vector(const Stretch& stretch, const Reg& first, const LaneCount& lanes, const Regs& streams,
                   const Reg& failed) const {
    const int64_t width = lanes ? form_.tail_width : form_.width;
    const auto address = [&](int64_t operand) {
      return stretch.addresses[operand] + first * memory(operand, width).lane_stride();
    };
    const auto load = [&](int64_t operand) {
      if (stretch.fixed[operand].writer != nullptr) return stretch.fixed[operand];
      if (tables_[operand].writer != nullptr) return table_memory(operand, width).load(first)[0];
      return memory(operand, width).load(address(operand), lanes);
    };
    const auto store = [&](int64_t operand, const Reg& value) {
      if (lanes) return memory(operand, width).store(address(operand), value, lanes);
      memory(operand, width).store_or_stream(address(operand), value, streams[operand]);
    };
    return sweep_.run(width, sweep_.sources(load), store, storing_, lanes, failed);
  }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const MapForm& form_;
  Regs start_;
  StepRegs steps_;
  Reg rows_;
  Reg columns_;
  Reg storing_;
  SweepEmitter sweep_;
  Regs tables_;                  ///< For each operand that is broadcast, the address of its expanded copy.
  std::vector<bool> is_cached_;  ///< For each operand: whether it needs no prefetching.
};

}  // namespace

void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const MapForm& form) {
  out.function("map", 5, [&](const Regs& arguments) { return MapWriter(target, stage, form, arguments).write(); });
}

}  // namespace tilefold::cpu
