#include "backend/ascend/host_build.h"

#include <fmt/format.h>

#include "backend/ascend/codegen/dialect.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/hash.h"

namespace tilefold::ascend {
namespace {

constexpr std::string_view kDevicePass = "-D__NPU_ARCH__=";

}  // namespace

HostBuild build_for_model(const SourceFiles& files, const std::vector<std::string>& units, const Chip& chip,
                          const std::filesystem::path& other_headers) {
  // The vector arithmetic runs in our own library, so optimising would take longer than running. language.h defines
  // the keywords that Ascend's compiler has built in.
  HostBuild build{
      with_host_launches(files),
      embedded_under("device/ascend/model/"),
      "main; ascend_sim_*;",
      {"-O0", fmt::format("{}{}", kDevicePass, chip.architecture), "-include", "ascend_sim/language.h", "-x", "c++"}};
  if (!other_headers.empty())
    build.arguments.push_back("-idirafter" + std::filesystem::absolute(other_headers).string());
  for (const std::string& unit : units) build.arguments.push_back("./" + unit);
  return build;
}

std::optional<std::string> host_pass_error(HostBuild build) try {
  std::erase_if(build.arguments, [](const std::string& argument) { return argument.starts_with(kDevicePass); });
  build.compile();
  return std::nullopt;
} catch (const DeviceFault& fault) {
  return std::string("in the pass for the host, without __NPU_ARCH__: ") + fault.what();
}

std::shared_ptr<const ModelProgram> ModelProgram::cached(const SourceFiles& files, const std::string& unit,
                                                         const Chip& chip) {
  const HostBuild build = build_for_model(files, {unit}, chip);
  const std::string key = fingerprint(build.key());
  using Loaded = std::map<std::string, std::weak_ptr<const ModelProgram>>;
  if (const auto guard = lock(Shared::Code); auto loaded = process_wide<Loaded>()[key].lock()) return loaded;

  auto program = std::make_shared<const ModelProgram>(code_from_disk_or(key, [&] { return build.compile(); }));
  const auto guard = lock(Shared::Code);
  std::erase_if(process_wide<Loaded>(), [](const auto& entry) { return entry.second.expired(); });
  process_wide<Loaded>()[key] = program;
  return program;
}

}  // namespace tilefold::ascend
