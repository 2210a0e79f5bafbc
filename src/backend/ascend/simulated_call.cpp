#include "backend/ascend/simulated_call.h"

#include <algorithm>

#include "ascend_sim/request.h"
#include "backend/ascend/codegen/dialect.h"
#include "backend/ascend/host_build.h"
#include "backend/ascend/project/projects.h"
#include "backend/ascend/sim/device.h"
#include "runtime/float_mode.h"
#include "runtime/per_thread.h"
#include "scalar/promotion.h"
#include "shape/canonical.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/environment.h"

namespace tilefold::ascend {
namespace {

std::optional<Simulation>& latest_simulation() { return per_thread<std::optional<Simulation>>(); }

/// Copies between arrays of one shape, whatever their dtypes, strides and byte orders.
void convert_elements(const View& from, const MutableView& to) {
  for (int64_t i = 0, size = from.size(); i < size; ++i) {
    const auto* source = static_cast<const std::byte*>(from.data);
    auto* target = static_cast<std::byte*>(to.data);
    for (int64_t axis = from.rank(), rest = i; axis-- > 0; rest /= from.shape[axis]) {
      source += rest % from.shape[axis] * from.stride_bytes[axis];
      target += rest % from.shape[axis] * to.stride_bytes[axis];
    }
    const Number number = Number::load(from.dtype, source, from.byte_swapped);
    (from.dtype == to.dtype ? number : number.cast(to.dtype)).store(target, to.byte_swapped);
  }
}

long double exact_value(const Number& number) {
  if (is_float(number.dtype)) return number.as_double();
  return is_signed(number.dtype) ? static_cast<long double>(number.as_signed()) : static_cast<long double>(number.bits);
}

/// An operator whose source holds none of the call's numbers, and if possible no ranks or axes, so that different calls
/// share one build.
Operator operator_for(Instance instance, const Chip& chip) {
  if (std::optional<Geometry> chosen = chosen_axes_geometry(instance.graph, instance.open))
    instance.geometry = std::move(*chosen);
  Operator op{.name = "formula", .chip = chip};
  while (op.inputs.size() < instance.open.binding.inputs().size())
    op.inputs.push_back({fmt::format("x{}", op.inputs.size())});
  while (op.outputs.size() < instance.graph.outputs().size())
    op.outputs.push_back(fmt::format("y{}", op.outputs.size()));
  for (const Number& number : instance.open.binding.scalars())
    op.attributes.push_back({fmt::format("number{}", op.attributes.size()), {number.dtype, 0}});
  op.instances.push_back(std::move(instance));
  return op;
}

class Simulated final : public Executable {
 public:
  Simulated(const Graph& graph, const Binding& binding, const Program& program, Platform platform,
            std::optional<int64_t> block_length)
      : platform_(std::move(platform)), block_length_(block_length.value_or(0)), input_count_(binding.inputs().size()) {
    for (const Spec& input : binding.inputs()) {
      const Extents strides =
          dense_strides(Extents::from(input.shape, {}), bytes_of(input.dtype), order_of_axes(input));
      dense_.emplace_back(input.dtype, input.shape, strides.hints());
      shapes_.push_back(input.rank());
      shapes_.insert(shapes_.end(), input.shape.begin(), input.shape.end());
    }
    const Operator op =
        operator_for(Instance(graph, {dense_, binding.scalars()}, platform_, block_length), chip_of(platform_));
    axes_ = op.first().geometry.axes.value_or(AxisSet()).to_ulong();
    checks_ = op.first().graph.output_checks();
    const Graph checked = graph.with_checks_as_outputs();
    for (const Term& output : checked.outputs()) dense_.emplace_back(output.dtype, binding[output].shape);
    while (given_.size() + checks_.size() < dense_.size()) given_.push_back(program.buffers[given_.size()].spec);

    const SourceFiles files = served_project(op);
    dump("ascend", [&] { return files.at("formula_tiling.h") + files.at("formula_kernel.h"); });
    warnings_ = vector_function_warnings(files);
    program_ = ModelProgram::cached(files, "request.cpp", op.chip);
  }

  void run(const Frame& frame) const override {
    const DefaultFloatMode float_mode;
    Device device(platform_);
    std::vector<uint8_t*> arrays;
    for (size_t i = 0; i < dense_.size(); ++i) {
      arrays.push_back(bytes_in(i) > 0 ? static_cast<uint8_t*>(device.allocate(bytes_in(i))) : nullptr);
      if (i >= input_count_ || arrays[i] == nullptr) continue;
      std::vector<uint8_t> bytes(bytes_in(i));
      convert_elements({frame.buffers[i], given_[i]}, {bytes.data(), dense_[i]});
      device.upload(arrays[i], bytes.data(), bytes.size());
    }
    latest_simulation() = launch(device, arrays, frame.numbers);

    const auto download = [&](size_t i) {
      std::string bytes(bytes_in(i), '\0');
      if (!bytes.empty()) device.download(bytes.data(), arrays[i], bytes.size());
      return bytes;
    };
    for (size_t i = 0; i < checks_.size(); ++i) {
      if (std::ranges::count(download(given_.size() + i), 0) > 0) throw ValueError(checks_[i]);
    }
    for (size_t i = input_count_; i < given_.size() && frame.mode != RunMode::DryRun; ++i)
      convert_elements({download(i).data(), dense_[i]}, {frame.buffers[i], given_[i]});
  }

 private:
  size_t bytes_in(size_t array) const { return dense_bytes(dense_[array]); }

  Simulation launch(Device& device, const std::vector<uint8_t*>& arrays, std::span<const Number> numbers) const {
    Simulation simulation{.warnings = warnings_};
    std::vector<long double> values(numbers.size());
    std::ranges::transform(numbers, values.begin(), exact_value);
    const DeviceLimits limits = limits_of(platform_);
    const auto note_field = [](void* context, int32_t stage, const char* name, int64_t value) {
      auto& stages = static_cast<Simulation*>(context)->tiling_data;
      stages.resize(stage + 1);
      stages[stage].emplace_back(name, value);
    };
    const ascend_sim::Request request{shapes_.data(),
                                      axes_,
                                      values.data(),
                                      arrays.data(),
                                      &limits,
                                      block_length_,
                                      [](const char* reason) { throw ValueError(reason); },
                                      note_field,
                                      &simulation};
    program_->call<void(const ascend_sim::Request&)>(device, "ascend_sim_serve", request);
    simulation.launches = device.launches();
    for (size_t i = 0; i < input_count_; ++i)
      simulation.input_bytes_read.push_back(arrays[i] == nullptr ? 0 : device.memory().bytes_read_from(arrays[i]));
    return simulation;
  }

  Platform platform_;
  int64_t block_length_;
  size_t input_count_;
  uint32_t axes_ = 0;
  std::vector<int64_t> shapes_;
  std::vector<Spec> given_;  ///< The caller's inputs and outputs.
  std::vector<Spec>
      dense_;  ///< The copies in the model, with a further output for each check. A transposed input stays so.
  std::vector<std::string> checks_;
  std::vector<std::string> warnings_;
  std::shared_ptr<const ModelProgram> program_;
};

}  // namespace

std::unique_ptr<Executable> simulated_call(const PlanRequest& request) {
  return std::make_unique<Simulated>(request.graph, request.binding, request.program, request.settings.platform,
                                     request.settings.block_length);
}

}  // namespace tilefold::ascend

namespace tilefold {

std::optional<Simulation> last_simulation() { return ascend::latest_simulation(); }

}  // namespace tilefold
