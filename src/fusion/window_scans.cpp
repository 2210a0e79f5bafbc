#include "fusion/window_scans.h"

#include <fmt/format.h>

#include "shape/canonical.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Operands = std::vector<Operand>;

class WindowSplitter {
 public:
  WindowSplitter(const Stage& stage, Window window, Program& program)
      : stage_(stage),
        scanner_(stage.scan().scanner),
        window_(window),
        axis_(list_of(stage.reduced)[0]),
        length_(stage.shape[axis_]),
        prefixes_(add_temporaries("prefixes", program)),
        suffixes_(add_temporaries("suffixes", program)) {}

  std::vector<Stage> split() && {
    const int64_t width = window_.length;
    for (const bool is_backward : {false, true}) {
      add_block_scan(0, length_ / width, width, is_backward);
      add_block_scan(floor_align(length_, width), 1, length_ % width, is_backward);
    }
    // One map for each place where a window can end: in the first block; in a later one; past the end of the axis but
    // within its last block; and beyond that block.
    const int64_t end = length_ + window_.lead;
    const int64_t blocks_end = std::min(ceil_align(length_, width), end);
    add_map(window_.lead, width, {}, from(prefixes_, window_.lead));
    add_map(width, length_, suffixes_, from(prefixes_, width));
    Operands last_prefix = from(prefixes_, length_ - 1);
    for (Operand& operand : last_prefix) {
      Extents strides = operand.strides();
      strides[axis_] = 0;
      operand.set_layout(operand.offset(), strides);
    }
    add_map(length_, blocks_end, from(suffixes_, length_ - width), last_prefix);
    add_map(blocks_end, end, from(suffixes_, blocks_end - width), {});
    return std::move(stages_);
  }

 private:
  Operands add_temporaries(std::string_view name, Program& program) const {
    Operands operands;
    for (const DType dtype : scanner_.monoid.dtypes()) {
      const Extents shape = stage_.extents();
      const Extents strides =
          dense_strides(shape, bytes_of(dtype), memory_order(stage_.shape, {&stage_.operands[0].stride_bytes, 1}));
      operands.emplace_back(Operand{std::ssize(program.buffers), dtype}).set_layout(0, strides);
      program.buffers.push_back({Buffer::Kind::Temporary,
                                 fmt::format("{} of {}", name, stage_.name),
                                 {dtype, stage_.shape, strides.hints()},
                                 false,
                                 shape.if_symbolic()});
    }
    return operands;
  }

  Extents shape_with(int64_t length) const {
    Extents shape = stage_.extents();
    shape[axis_] = length;
    return shape;
  }

  Operands from(Operands operands, int64_t position) const {
    for (Operand& operand : operands)
      operand.set_layout(operand.offset() + operand.stride(axis_) * position, operand.strides());
    return operands;
  }

  /// Appends an operand of the window's stage to another list, and returns its index there.
  int64_t take(int64_t operand, Operands& operands) const {
    operands.push_back(stage_.operands[operand]);
    return std::ssize(operands) - 1;
  }

  /// The backward scan is exclusive: a suffix leaves out the element at its own position.
  void add_block_scan(int64_t first, int64_t blocks, int64_t length, bool is_backward) {
    if (length == 0) return;
    Stage stage{.name = stage_.name, .reduced = stage_.reduced, .elements = stage_.elements};
    Scan scan = stage_.scan();
    if (is_backward) scan.scanner = mirrored(scanner_);
    scan.is_exclusive = is_backward;
    stage.kind = ScanStage{std::move(scan)};
    for (Source& source : stage.elements.sources) {
      if (source.kind == Source::Kind::Operand) source.index = take(source.index, stage.operands);
    }
    stage.outputs.body = build_function(scanner_.monoid.dtypes(), std::identity());
    for (int64_t scalar = 0; const Operand& stored : is_backward ? suffixes_ : prefixes_) {
      stage.outputs.sources.push_back({Source::Kind::State, scalar});
      stage.outputs.stores.push_back({std::ssize(stage.operands), scalar++});
      stage.operands.emplace_back(stored).is_output = true;
    }

    Extents shape = shape_with(length);
    shape.push_back(blocks);
    stage.set_extents(shape);
    stage.operands = from(stage.operands, first);
    for (Operand& operand : stage.operands) {
      Extents strides = operand.strides();
      strides.push_back(operand.stride(axis_) * length);
      operand.set_layout(operand.offset(), strides);
    }
    stages_.push_back(reversed_along(std::move(stage), AxisSet().set(axis_, is_backward)));
  }

  /// Adds the map for the windows that end in [first, end). Either `suffixes` or `prefixes` may be empty.
  void add_map(int64_t first, int64_t end, const Operands& suffixes, const Operands& prefixes) {
    if (first >= end) return;
    Stage stage{.name = stage_.name, .outputs = stage_.outputs};
    stage.set_extents(shape_with(end - first));
    Sweep& sweep = stage.outputs;
    sweep.sources.clear();
    Builder builder;
    Values state;
    for (const Operand& part : concat(suffixes, prefixes)) {
      sweep.sources.push_back({Source::Kind::Operand, std::ssize(sweep.sources)});
      state.push_back(builder.param(part.dtype));
    }
    if (!suffixes.empty() && !prefixes.empty()) state = builder.call(scanner_.monoid.combine, state);

    Operands operands = concat(suffixes, prefixes);
    const int64_t parts = std::ssize(operands);
    Values arguments;
    for (Source source : stage_.outputs.sources) {
      const DType dtype = sweep.body.params[arguments.size()];
      arguments.push_back(source.kind == Source::Kind::State ? state[source.index] : builder.param(dtype));
      if (source.kind == Source::Kind::Operand) source.index = take(source.index, operands);
      if (source.kind != Source::Kind::State) sweep.sources.push_back(source);
    }
    sweep.body = builder.finish(builder.call(sweep.body, arguments));
    for (Store& store : sweep.stores) store.operand = take(store.operand, operands);
    stage.operands = concat(slice(operands, 0, parts),
                            from(slice(operands, parts, std::ssize(operands) - parts), first - window_.lead));
    stages_.push_back(std::move(stage));
  }

  const Stage& stage_;
  const Scanner& scanner_;
  Window window_;
  int64_t axis_;
  int64_t length_;
  Operands prefixes_;
  Operands suffixes_;
  std::vector<Stage> stages_;
};

}  // namespace

void write_windows_as_scans(Program& program) {
  for (Kernel& kernel : std::exchange(program.kernels, {})) {
    const Stage& first = *kernel.stages[0];
    const auto* window = first.as<WindowStage>();
    if (window == nullptr) {
      program.kernels.push_back(std::move(kernel));
      continue;
    }
    for (const Stage& stage : WindowSplitter(first, window->window, program).split()) {
      stage.verify();
      program.kernels.push_back({{std::make_shared<const Stage>(stage)}, {}, std::exchange(kernel.boundaries, {})});
    }
  }
}

}  // namespace tilefold
