#include "api/prepared.h"

#include "backend/plan/advisor.h"
#include "backend/registry.h"
#include "engine/devices.h"
#include "engine/error_context.h"
#include "runtime/thread_pool.h"
#include "shape/memory.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// A workspace rounds sizes up, and serves many callers at once. What they do not touch costs only addresses.
int64_t reserve_for(int64_t working_bytes) {
  constexpr int64_t kRuns = 32;
  constexpr int64_t kSmallBlockBytes = int64_t{64} << 20;
  return kRuns * std::min(working_bytes, int64_t{1} << 40) + kSmallBlockBytes;
}

Plan plan_to_prepare(const Graph& graph, CallArguments arguments, const PrepareArgs& args) {
  if (!graph.custom_operations().empty())
    throw TypeError("a custom operation cannot be prepared, since calling its body allocates");
  const ScopedOptions options({.threads = args.threads});
  const Settings settings = settings_for(device_of(arguments));
  if (settings.backend != Backend::Cpu) throw ValueError("prepare is for the cpu back end, and arrays on the host");

  std::vector<MutableView> outs;
  outs.reserve(std::max(args.out.size(), graph.outputs().size()));
  for (const Spec& out : args.out) outs.emplace_back(nullptr, out);
  if (outs.empty()) {
    const Binding binding = traced_binding(graph, arguments);
    for (const Term& result : graph.outputs()) outs.emplace_back(nullptr, Spec(result.dtype, binding[result].shape));
  }
  for (const MutableView& out : outs) arguments.outs.push_back(&out);
  Advisor advisor;
  Plan plan = make_plan(graph, arguments, settings, advisor);
  if (!args.team) start_workers(settings.threads);
  return plan;
}

bool has_layout_of(const Spec& prepared, const Spec& given) {
  if (given.rank() != prepared.rank() || given.stride_bytes.size() != prepared.rank()) return false;
  for (int64_t axis = 0; axis < prepared.rank(); ++axis) {
    if (given.shape[axis] != prepared.shape[axis]) return false;
  }
  return given.byte_swapped == prepared.byte_swapped && (has_same_layout(prepared, given) || prepared.size() == 0);
}

std::string layout_text(const Spec& spec) {
  return fmt::format("shape {} and strides {}{}", tuple_text(spec.shape), tuple_text(spec.stride_bytes),
                     spec.byte_swapped ? ", with its bytes swapped" : "");
}

}  // namespace

Prepared::State::State(const Graph& graph, const CallArguments& arguments, const PrepareArgs& args)
    : State(graph, plan_to_prepare(graph, arguments, args), arguments, args) {}

Prepared::State::State(const Graph& graph, Plan plan, const CallArguments& arguments, const PrepareArgs& args)
    : name(graph.name()),
      team(args.team),
      scalars(scalars_of(plan.program, arguments.scalars)),
      call(std::move(plan.program), std::move(plan.compiled)) {
  call.prepare(implementation_of(Backend::Cpu), std::as_const(scalars));
  workspace = std::make_unique<Workspace>(reserve_for(call.working_bytes()));
  for (int64_t i = 0; i < call.array_count(); ++i) {
    const Spec& spec = call.spec(i);
    if (i >= call.input_count()) results.push_back(spec);
    dense_sizes.push_back(has_layout_of(spec, dense_like(spec)) ? spec.size() : -1);
  }
}

inline bool Prepared::State::fits(const PreparedArray& given, int64_t index) const {
  const Spec& spec = call.spec(index);
  return given.dtype == spec.dtype && (given.is_writable || index < call.input_count()) && given.is_on_host &&
         (given.data != nullptr || dense_sizes[index] == 0) && (given.size < 0 || given.size == dense_sizes[index]) &&
         (given.spec == nullptr || has_layout_of(spec, *given.spec));
}

void Prepared::State::refuse(std::span<const PreparedArray> arrays) const {
  if (std::ssize(arrays) != call.array_count()) {
    fail<ValueError>("{} given; expected {} and then {}", counted(std::ssize(arrays), "array"),
                     counted(call.input_count(), "input"), counted(std::ssize(results), "result"));
  }
  int64_t index = 0;
  while (fits(arrays[index], index)) ++index;
  const PreparedArray& given = arrays[index];
  const Spec& spec = call.spec(index);
  if (given.dtype != spec.dtype)
    fail<TypeError>("array {} has dtype {}; it was prepared as {}", index, name_of(given.dtype), name_of(spec.dtype));
  if (index >= call.input_count() && !given.is_writable)
    fail<TypeError>("array {} is for a result, and is const", index);
  if (!given.is_on_host) fail<ValueError>("array {} is on a GPU", index);
  if (given.size >= 0)
    fail<ValueError>("array {} is a range of {} elements; it was prepared with {}", index, given.size,
                     layout_text(spec));
  if (given.spec != nullptr && !has_layout_of(spec, *given.spec))
    fail<ValueError>("array {} has {}; it was prepared with {}", index, layout_text(*given.spec), layout_text(spec));
  fail<TypeError>("array {} has no data", index);
}

const std::vector<Spec>& Prepared::results() const { return state_->results; }

void Prepared::run(std::span<const PreparedArray> arrays) const try {
  const State& state = *state_;
  if (std::ssize(arrays) != state.call.array_count()) state.refuse(arrays);
  // A prepared call never uses the heap, and the shortcut has no workspace, so this is on the stack.
  auto* const addresses = static_cast<void**>(__builtin_alloca(arrays.size() * sizeof(void*)));
  for (int64_t i = 0; i < std::ssize(arrays); ++i) {
    if (!state.fits(arrays[i], i)) state.refuse(arrays);
    addresses[i] = const_cast<void*>(arrays[i].data);  // Inputs are only read.
  }
  if (state.call.try_shortcut(addresses)) return;
  const ScopedWorkspace workspace(state.workspace.get());
  const ScopedCallContext context({.team = state.team ? &state.team : nullptr});
  state.call.run(addresses, state.scalars.data());
} catch (...) {
  rethrow_naming(state_->name);
}

}  // namespace tilefold
