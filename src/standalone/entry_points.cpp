// The runtime that emitted objects are linked with: the planner and the CPU's runners, without the tracer or LLVM.
// backend/cpu/ahead/emitted.h says what an object holds. Each entry point returns null, or an error.

#include <array>
#include <atomic>
#include <cstring>

#include "backend/cpu/program_plan.h"
#include "backend/plan/advisor.h"
#include "engine/error_context.h"
#include "engine/fixed_call.h"
#include "engine/plan.h"
#include "platform/host.h"
#include "runtime/shared_cache.h"
#include "standalone/emitted_code.h"
#include "support/archive.h"
#include "support/text.h"

namespace tilefold::standalone {
namespace {

/// For each input and then each result, its extents. That of an array without dimensions is never read.
using Shapes = int64_t* const*;
using CallNumbers = SmallVector<Number, 8>;

constinit std::atomic<int64_t> chosen_threads = 0;

struct LoadedFormula {
  explicit LoadedFormula(const cpu::EmittedFormula& emitted) : code(emitted) {
    const std::string bytes = cpu::with_zeros_restored({emitted.bytes, static_cast<size_t>(emitted.byte_count)});
    ArchiveReader(bytes, cpu::kEmittedTitle)(signature, graph);
  }

  CallNumbers numbers_from(const uint64_t* passed) const {
    CallNumbers numbers;
    for (const Number& number : signature.numbers) numbers.push_back(number);
    for (const int64_t place : signature.open_numbers)
      numbers[place] = Number{cpu::passed_dtype(numbers[place].dtype), *passed++}.cast(numbers[place].dtype);
    return numbers;
  }

  int64_t input_count() const { return std::ssize(signature.inputs); }
  int64_t array_count() const { return input_count() + std::ssize(graph.outputs()); }

  std::span<int64_t> shape_at(Shapes shapes, int64_t array) const {
    const int64_t rank =
        array < input_count() ? signature.inputs[array].rank : graph.outputs()[array - input_count()].rank;
    if (rank > 0 && shapes[array] == nullptr) fail<TypeError>("the shape of array {} is null", array);
    return rank > 0 ? std::span(shapes[array], rank) : std::span<int64_t>();
  }

  Binding bound(Shapes shapes, const CallNumbers& numbers) const {
    std::vector<Spec> inputs;
    inputs.reserve(signature.inputs.size());
    for (const auto& input : signature.inputs) inputs.emplace_back(input.dtype, shape_at(shapes, std::ssize(inputs)));
    Binding binding(std::move(inputs), {numbers.begin(), numbers.end()});
    if (!binding.extend(graph))
      throw ValueError("the function decided something by its example's extents or numbers, which these do not share");
    return binding;
  }

  EmittedCode code;
  cpu::Signature signature;
  Graph graph{""};
  Platform platform = detect_host();
};

struct ShapedCall {
  std::shared_ptr<const LoadedFormula> formula;  ///< The runners refer to its code.
  FixedCall call;
};

std::shared_ptr<const LoadedFormula> loaded(const cpu::EmittedFormula* emitted) {
  return SharedCache<LoadedFormula, 1024>::find_or({reinterpret_cast<const char*>(&emitted), sizeof(void*)},
                                                   [&] { return std::make_shared<const LoadedFormula>(*emitted); });
}

FixedCall planned(const LoadedFormula& formula, Shapes shapes, const CallNumbers& numbers, int64_t threads) {
  const DefaultFloatMode mode;
  const Binding binding = formula.bound(shapes, numbers);
  for (int64_t index = 0; const Term& result : formula.graph.outputs()) {
    const Dims given = formula.shape_at(shapes, formula.input_count() + index);
    if (given != binding[result].shape)
      fail<ValueError>("result {} has shape {}; expected {}", index, tuple_text(given),
                       tuple_text(binding[result].shape));
    ++index;
  }
  Settings settings{.threads = threads > 0 ? threads : default_threads(formula.platform.cores),
                    .platform = formula.platform};
  settings.platform.cores = settings.threads;
  Program program = fuse_into_rows(formula.graph, binding);
  Advisor advisor({}, 0);
  CompiledProgram compiled =
      cpu::ProgramPlan({formula.graph, binding, program, settings, advisor}, formula.code).compile();
  return {std::move(program), std::move(compiled)};
}

void run(const std::shared_ptr<const LoadedFormula>& formula, void* const* arrays, Shapes shapes,
         const CallNumbers& numbers) {
  const int64_t threads = chosen_threads;
  SmallVector<int64_t, 32> key;
  key.push_back(reinterpret_cast<intptr_t>(formula.get()));
  key.push_back(threads);
  for (int64_t i = 0; i < formula->array_count(); ++i) {
    const std::span<const int64_t> shape = formula->shape_at(shapes, i);
    std::ranges::copy(shape, key.grow_by(std::ssize(shape)));
    if (arrays[i] == nullptr && std::ranges::count(shape, 0) == 0) fail<TypeError>("array {} is null", i);
  }
  const auto shaped = SharedCache<ShapedCall, 2048>::find_or(
      {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)}, [&] {
        return std::make_shared<const ShapedCall>(ShapedCall{formula, planned(*formula, shapes, numbers, threads)});
      });
  shaped->call.run(arrays, scalars_of(shaped->call.program(), {numbers.begin(), numbers.end()}).data());
}

/// C cannot catch, so an exception becomes the thread's message.
template <class Work>
const char* error_of(const Work& work) noexcept try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  static constinit thread_local std::array<char, 512> message = {};
  std::strncpy(message.data(), error.what(), message.size() - 1);
  return message.data();
}

template <class Work>
const char* error_with(const cpu::EmittedFormula* emitted, const Work& work) {
  return error_of([&] {
    const std::shared_ptr<const LoadedFormula> formula = loaded(emitted);
    try {
      work(formula);
    } catch (...) {
      rethrow_naming(formula->graph.name());
    }
  });
}

}  // namespace

extern "C" {

[[gnu::used]] TILEFOLD_API const char* tilefold_run(const cpu::EmittedFormula* emitted, void* const* arrays,
                                                    Shapes shapes, const uint64_t* numbers) {
  return error_with(emitted,
                    [&](const auto& formula) { run(formula, arrays, shapes, formula->numbers_from(numbers)); });
}

[[gnu::used]] TILEFOLD_API const char* tilefold_find_shapes(const cpu::EmittedFormula* emitted, Shapes shapes,
                                                            const uint64_t* numbers) {
  return error_with(emitted, [&](const auto& formula) {
    const Binding binding = formula->bound(shapes, formula->numbers_from(numbers));
    for (int64_t array = formula->input_count(); const Term& result : formula->graph.outputs())
      std::ranges::copy(binding[result].shape, formula->shape_at(shapes, array++).begin());
  });
}

[[gnu::used]] TILEFOLD_API const char* tilefold_set_threads(int64_t threads) {
  return error_of([&] {
    if (threads < 0 || threads > kMaxCores) fail<ValueError>("threads is {}; expected 0 to {}", threads, kMaxCores);
    chosen_threads = threads;
  });
}

[[gnu::used]] TILEFOLD_API int64_t tilefold_interpreted_runs() { return interpreted_runs(); }
}

}  // namespace tilefold::standalone
