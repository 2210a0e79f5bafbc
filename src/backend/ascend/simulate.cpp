#include "tilefold/simulate.h"

#include <algorithm>
#include <cstdio>
#include <iostream>

#include "backend/ascend/codegen/dialect.h"
#include "backend/ascend/host_build.h"
#include "backend/ascend/sim/device.h"
#include "runtime/files.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxProjectBytes = 16 << 20;
constexpr int kMaxProjectEntries = 10'000;

bool is_unit(const fs::path& path) {
  return path.extension() == ".asc" || path.extension() == ".cpp" || path.extension() == ".cc";
}
bool is_header(const fs::path& path) {
  return path.extension() == ".h" || path.extension() == ".hpp" || path.extension() == ".inc";
}

struct Project {
  fs::path folder;
  SourceFiles files = {};
  std::vector<std::string> units = {};
};

/// Reads all the sources and headers in a directory, or one source file and the headers beside it.
Project read_project(const fs::path& path) {
  const bool is_whole = fs::is_directory(path);
  if (!is_whole && fs::file_size(path) > 0 && !is_unit(path))
    fail<ValueError>("{} is no directory, and no .asc or .cpp file", path.string());
  Project project{is_whole ? path : fs::absolute(path).parent_path()};
  size_t bytes = 0;
  int entries = 0;
  for (fs::recursive_directory_iterator entry(project.folder, fs::directory_options::skip_permission_denied), end;
       entry != end; ++entry) {
    const fs::path name = entry->path().lexically_relative(project.folder);
    if (!is_whole || name == "build" || name.filename().string().starts_with('.')) entry.disable_recursion_pending();
    if (is_whole && ++entries > kMaxProjectEntries)
      fail<ValueError>("{} has over {} files", path.string(), kMaxProjectEntries);
    const bool is_compiled = is_whole ? is_unit(name) && entry.depth() == 0 : name == path.filename();
    // A source in a subfolder is not compiled by itself, but another may include it.
    const bool is_copied = is_compiled || is_header(name) || (is_unit(name) && entry.depth() > 0);
    if (!is_copied || !entry->is_regular_file()) continue;
    bytes += entry->file_size();
    if (bytes > kMaxProjectBytes) fail<ValueError>("{} has over {} bytes of source", path.string(), kMaxProjectBytes);
    project.files[name] = read_file(entry->path());
    if (is_compiled) project.units.push_back(name);
  }
  if (project.units.empty())
    fail<ValueError>("{} has no .asc or .cpp file; only a direct-launch project can be simulated", path.string());
  std::ranges::sort(project.units);
  return project;
}

/// The 910B if the project's build names that architecture alone, and otherwise the 950.
Platform platform_of_project(const fs::path& folder) {
  const fs::path build = folder / "CMakeLists.txt";
  const std::string text =
      fs::is_regular_file(build) && fs::file_size(build) < kMaxProjectBytes ? read_file(build) : "";
  const auto names = [&](const ascend::Chip& chip) {
    return text.find(fmt::format("dav-{}", chip.architecture)) != std::string::npos;
  };
  return Platform::named(names(ascend::kAscend910B) && !names(ascend::kAscend950) ? "ascend910b" : "ascend950");
}

bool do_the_same(CoreCounters a, const CoreCounters& b) {
  a.sub_block = b.sub_block;
  return a == b;
}

std::string counters_text(std::string_view cores, const CoreCounters& x) {
  return fmt::format("  {:>9}{:>12}{:>12}{:>9}{:>9}{:>11}{:>12}{:>10}{:>13}\n", cores, x.bytes_read, x.bytes_written,
                     x.copies, x.bursts, x.vector_functions, x.vector_operations, x.cube_operations, x.local_bytes);
}

}  // namespace

std::string Simulation::to_string() const {
  std::string text;
  for (const auto& [kernel, cores] : launches) {
    text += fmt::format("kernel {} on {}\n", kernel, counted(std::ssize(cores), "core"));
    text += "  each core  bytes read     written   copies   bursts  functions  vector ops  cube ops  local bytes\n";
    for (size_t first = 0, end = 0; first < cores.size(); first = end) {
      while (end < cores.size() && do_the_same(cores[end], cores[first])) ++end;
      text +=
          counters_text(end - first == 1 ? std::to_string(first) : fmt::format("{}-{}", first, end - 1), cores[first]);
    }
  }
  for (const std::string& warning : warnings) text += "warning: " + warning + '\n';
  return text;
}

Simulation simulate(const fs::path& project, const std::vector<std::string>& arguments,
                    const std::optional<Platform>& platform) {
  if (platform) platform->validate();
  const auto [folder, files, units] = read_project(project);
  const Platform chosen = platform ? *platform : platform_of_project(folder);
  ascend::Device device(chosen);
  const HostBuild build = ascend::build_for_model(files, units, ascend::chip_of(chosen), folder);
  const ascend::ModelProgram program(build.compile());

  std::vector<std::string> words = concat(std::vector{project.string()}, arguments);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  // Flush on every exit, so that the program's output comes before the caller's, even after a fault.
  const std::shared_ptr<void> flush(nullptr, [](void*) {
    std::cout.flush();
    static_cast<void>(std::fflush(stdout));
  });
  const int status = program.call<int(int, char**)>(device, "main", static_cast<int>(words.size()), argv.data());
  std::vector<std::string> warnings = ascend::vector_function_warnings(files);
  if (std::optional<std::string> error = ascend::host_pass_error(build)) warnings.push_back(std::move(*error));
  return {.launches = device.launches(), .warnings = std::move(warnings), .status = status};
}

}  // namespace tilefold
