#include "backend/ascend/host_build.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iterator>
#include <sstream>

#include "backend/ascend/dialect.h"
#include "backend/ascend/model/fault.h"
#include "runtime/disk_cache.h"
#include "runtime/files.h"
#include "runtime/process_lock.h"
#include "support/embedded.h"
#include "support/environment.h"
#include "support/hash.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

using Command = std::vector<std::string>;

/// Without optimisation, since the lanes' work is done in our own library and compiling takes longer than running.
Command compiler_command() {
  std::istringstream words(environment_variable("CXX").value_or("c++"));
  return concat(Command(std::istream_iterator<std::string>(words), {}),
                Command{"-std=c++17", "-O0", "-w", "-pipe", "-fPIC", "-shared", "-fno-strict-aliasing",
                        "-ffp-contract=off", "-fdiagnostics-color=never", "-Wl,--version-script=../exports",
                        "-Wl,-z,defs", "-I.", "-I../model", "-o", "../built.so"});
}

SourceFiles model_files() {
  constexpr std::string_view kFolder = "device/ascend/";
  SourceFiles files = {{"exports", "{ global: main; ascend_sim_*; local: *; };\n"}};
  for (const auto& [path, text] : embedded_files()) {
    if (path.starts_with("device/ascend/model/")) files.emplace(path.substr(kFolder.size()), text);
  }
  return files;
}

bool succeeds(Command command, const std::filesystem::path& directory, const std::filesystem::path& log) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  if (command[0].find('/') != std::string::npos) words[0] = (command[0] = std::filesystem::absolute(command[0])).data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  expect(error == 0, "the model needs a C++ compiler, and {} cannot be run ({}); install g++, or set CXX", command[0],
         std::generic_category().message(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

/// The first errors, and the lines of the project that led to them.
std::string summary_of(const std::string& log) {
  constexpr int kMostLines = 8;
  std::istringstream lines(log);
  std::string summary;
  int count = 0;
  for (std::string line; count < kMostLines && std::getline(lines, line);) {
    const auto has = [&](std::string_view text) { return line.find(text) != std::string::npos; };
    if (!has("error") && !has("required from here") && !has("requested here") && !has("undefined") &&
        !has("multiple definition"))
      continue;
    summary += '\n' + line.substr(0, 400);
    ++count;
  }
  return count > 0 ? summary : '\n' + log.substr(0, 2000);
}

}  // namespace

std::string build_for_model(const SourceFiles& files, const std::vector<std::string>& units,
                            const std::filesystem::path& other_headers) {
  const TemporaryDirectory root;
  for (const auto& [name, text] : model_files()) write_file(root.path() / name, text);
  for (const auto& [name, text] : with_host_launches(files)) write_file(root.path() / "project" / name, text);
  // Ascend's compiler knows its own keywords without any header.
  Command command = concat(compiler_command(), Command{"-include", "ascend_sim/language.h", "-x", "c++"});
  if (!other_headers.empty()) command.push_back("-I" + std::filesystem::absolute(other_headers).string());
  for (const std::string& unit : units) command.push_back("./" + unit);
  if (!succeeds(command, root.path() / "project", root.path() / "log"))
    fail<DeviceFault>("the source does not compile for the model:{}", summary_of(read_file(root.path() / "log")));
  return read_file(root.path() / "built.so");
}

std::shared_ptr<const ModelProgram> ModelProgram::cached(const SourceFiles& files, const std::string& unit) {
  std::string sources = "ascend-sim " TILEFOLD_VERSION;
  for (const std::string& word : compiler_command()) sources += word + ' ';
  for (const SourceFiles& some : {files, model_files()}) {
    for (const auto& [name, text] : some) sources.append(name).append(1, '\0').append(text).push_back('\0');
  }
  const std::string key = fingerprint(sources);
  using Loaded = std::map<std::string, std::weak_ptr<const ModelProgram>>;
  if (const auto guard = lock(Shared::Code); auto known = process_wide<Loaded>()[key].lock()) return known;

  const DiskCache disk = DiskCache::from_environment();
  std::optional<std::string> library = disk.load(key);
  if (!library) disk.store(key, library.emplace(build_for_model(files, {unit})));
  auto program = std::make_shared<const ModelProgram>(*library);
  const auto guard = lock(Shared::Code);
  std::erase_if(process_wide<Loaded>(), [](const auto& entry) { return entry.second.expired(); });
  process_wide<Loaded>()[key] = program;
  return program;
}

ModelProgram::ModelProgram(std::string_view library) {
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "program.so";
  write_file(path, library);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (handle == nullptr) fail<DeviceFault>("the built program cannot be loaded: {}", dlerror());
  handle_ = {handle, dlclose};
}

void* ModelProgram::symbol(const char* name) const {
  void* const address = dlsym(handle_.get(), name);
  expect(address != nullptr, "the program has no {}", name);
  return address;
}

}  // namespace tilefold::ascend
