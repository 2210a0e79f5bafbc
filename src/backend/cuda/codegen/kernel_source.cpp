#include "backend/cuda/codegen/kernel_source.h"

#include "backend/cuda/codegen/stage_source.h"
#include "support/embedded.h"

namespace tilefold::cuda {
namespace {

constexpr std::string_view kUnitPrefix = "tilefold_kernels";

/// Unless it has `free_registers`, the compiler may spill a few to fit one more block on a multiprocessor.
void write_heading(std::string_view function, std::string_view parameter, const Launch& launch, TextWriter& out,
                   bool free_registers = false) {
  out.line("static_assert(sizeof({}) == {} * 8);", parameter, launch.word_count());
  out.line("extern \"C\" __global__ void __launch_bounds__({}{}){}", launch.threads, free_registers ? ", 1" : "",
           launch.cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", launch.cluster) : "");
  out.line("{}(const __grid_constant__ {} arguments) {{", function, parameter);
}

void write_registers(const GpuKernel& kernel, TextWriter& out) {
  const auto write_slots = [&] {
    for (int slot = 0; const auto& [dtype, lanes, count] : kernel.slots)
      out.line("Vector<{}, {}> slot{}[{}];", stored_type(dtype), lanes, slot++, count);
  };
  out.block("struct Registers", write_slots, "};\n\n");
}

void write_held(std::string_view function, const Job::Part& part, TextWriter& out) {
  const std::vector<GpuStage>& stages = part.kernel.stages;
  const auto write_fields = [&] {
    for (size_t i = 0; i < stages.size(); ++i) out.line("Arguments<Stage{0}> stage{0};", i);
  };
  out.block("struct Rows", write_fields, "};\n\n");
  const auto write_stages = [&](int64_t first, int64_t end) {
    out.line("  Registers registers;");
    for (int64_t i = first; i < end; ++i) {
      const std::string call = fmt::format("{}_held(arguments.stage{}, registers)", base_template(*stages[i].stage), i);
      stages[i].sureness ? out.line("  if (!{}) return with_scaled_statistics(arguments);", call)
                         : out.line("  {};", call);
    }
    if (part.launches[0].cluster > 1)
      out.lines("  // No block may end while another reads its shared memory.\n  sync_cluster();");
    out.lines("}\n\n");
  };
  const int64_t plain = part.kernel.plain_stages;
  if (plain > 0) {
    out.lines("static __device__ __noinline__ void with_scaled_statistics(const Rows& arguments) {");
    write_stages(plain, std::ssize(stages));
  }
  // A scan's fallback has twice the state, and would be the one to spill.
  write_heading(function, "Rows", part.launches[0], out, plain > 0 && stages[0].stage->has_scan());
  write_stages(0, plain > 0 ? plain : std::ssize(stages));
}

void write_tiled(std::string_view function, const Job::Part& part, TextWriter& out) {
  const GpuKernel& kernel = part.kernel;
  out.block(
      "struct Tiles",
      [&] {
        out.line("int64_t count;\nint64_t memory;\nint64_t bytes;");
        for (size_t i = 0; i < kernel.stages.size(); ++i) out.line("TiledArguments<Stage{0}> stage{0};", i);
      },
      "};\n\n");
  write_heading(function, "Tiles", part.launches[0], out);
  out.line("  char* const local = {};", kernel.residency == Residency::Spilled
                                            ? "pointer<char>(arguments.memory) + blockIdx.x * arguments.bytes"
                                            : "block_memory + arguments.memory");
  const bool loops = kernel.blocks < kernel.tile_count;
  out.lines(loops ? "  for (int64_t tile = blockIdx.x; tile < arguments.count; tile += gridDim.x) {"
                  : "  const uint32_t tile = blockIdx.x;");
  const std::string_view indent = loops ? "    " : "  ";
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    out.line("{}{}(tile_of(arguments.stage{}, tile, local));", indent, base_template(*kernel.stages[i].stage), i);
    if (loops || i + 1 < kernel.stages.size()) out.line("{}__syncthreads();", indent);
  }
  out.lines(loops ? "  }\n}\n\n" : "}\n\n");
}

}  // namespace

std::vector<Access> accesses_of(const Job::Part& part, const std::function<int64_t(const Word&)>& address) {
  std::vector<Access> accesses;
  accesses.reserve(part.addresses.size());
  for (const GpuStage& stage : part.kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
      accesses.push_back(stage.access(i, address(part.addresses[accesses.size()])));
  }
  return accesses;
}

SourceFiles kit_files() {
  SourceFiles files = embedded_under("device/cuda/kit/");
  files.emplace("scalars.h", embedded_files().at("device/scalars.h"));
  return files;
}

CustomSources bodies_of(const Job::Part& part) {
  CustomSources bodies(&CustomArgs::cuda);
  for (const GpuStage& stage : part.kernel.stages) {
    if (stage.stage->is<CustomStage>()) bodies.add(*stage.stage->as<CustomStage>()->use->op);
  }
  return bodies;
}

std::string function_name(std::string_view prefix, const Job::Part& part, const Launch& launch) {
  return part.kernel.is_one_launch() ? fmt::format("{}_{}", prefix, launch.function)
                                     : fmt::format("{}_{}{}", prefix, launch.function, launch.stage);
}

std::string kernels_text(std::string_view prefix, const Job::Part& part, const std::vector<Access>& accesses) {
  const GpuKernel& kernel = part.kernel;
  FunctionWriter writer;
  if (kernel.residency == Residency::Held) write_registers(kernel, writer.out);
  for (size_t i = 0, first = 0; i < kernel.stages.size(); first += kernel.stages[i++].operands.size()) {
    if (kernel.stages[i].has_results)
      write_stage(fmt::format("Stage{}", i), kernel.stages[i], kernel.schedules[i], std::span(accesses).subspan(first),
                  writer);
  }
  for (int64_t written = 0; const Launch& launch : part.launches) {
    if (launch.entry < written) continue;
    ++written;
    if (kernel.is_tiled()) {
      write_tiled(function_name(prefix, part, launch), part, writer.out);
    } else if (kernel.is_one_launch()) {
      write_held(function_name(prefix, part, launch), part, writer.out);
    } else {
      const bool has_slots = !kernel.stages[launch.stage].slots.empty();
      // A merge has few blocks.
      write_heading(function_name(prefix, part, launch),
                    fmt::format("{}Arguments<Stage{}>", has_slots ? "Slotted" : "", launch.stage), launch, writer.out,
                    launch.function == "merge_groups");
      writer.out.line("  {}({});\n}}\n\n", launch.function, has_slots ? "arguments" : "whole(arguments)");
    }
  }
  return wrapped(fmt::format("namespace tilefold::gpu::{0} {{\n\n{1}{2}{3}}}  // namespace tilefold::gpu::{0}\n",
                             prefix, bodies_of(part).inclusions(""), writer.maths(), writer.out.text()));
}

Unit unit_of(const Job::Part& part, const std::vector<Access>& accesses) {
  Unit unit{"#include \"kernels.h\"\n\n" + kernels_text(kUnitPrefix, part, accesses), {}, kit_files()};
  unit.headers.merge(bodies_of(part).files());
  unit.has_bodies = unit.headers.size() > kit_files().size();
  for (const Launch& launch : part.launches) {
    if (launch.entry == std::ssize(unit.functions)) unit.functions.push_back(function_name(kUnitPrefix, part, launch));
  }
  return unit;
}

}  // namespace tilefold::cuda
