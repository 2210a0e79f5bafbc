#include "backend/source/host_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iterator>
#include <sstream>

#include "runtime/files.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Command = std::vector<std::string>;

Command command_of(const HostBuild& build) {
  std::istringstream words(environment_variable("CXX").value_or("c++"));
  return concat(Command(std::istream_iterator<std::string>(words), {}),
                Command{"-std=c++17", "-w", "-pipe", "-fPIC", "-shared", "-fno-strict-aliasing", "-ffp-contract=off",
                        "-fdiagnostics-color=never", "-Wl,--version-script=../exports", "-Wl,-z,defs", "-iquote.",
                        "-idirafter.", "-I../model", "-o", "../built.so"},
                build.arguments);
}

bool succeeds(Command command, const std::filesystem::path& directory, const std::filesystem::path& log) {
  const std::string compiler =
      command[0].find('/') != std::string::npos ? std::filesystem::absolute(command[0]).string() : command[0];
  command[0] = compiler;
  // posix_spawn can change the directory only from glibc 2.29 on.
  command = concat(Command{"/usr/bin/env", "-C", directory}, command);
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  // These are the exit codes of `env` itself.
  if (WEXITSTATUS(status) == 126) error = EACCES;
  if (WEXITSTATUS(status) == 127) error = ENOENT;
  if (error != 0)
    fail<DeviceFault>("the model needs a C++ compiler, and {} cannot be run ({}); install g++, or set CXX", compiler,
                      std::generic_category().message(error));
  return status == 0;
}

/// The first errors, and the lines of the project that led to them.
std::string summary_of(const std::string& log) {
  constexpr int kMaxLines = 8;
  std::istringstream lines(log);
  std::string summary;
  int count = 0;
  for (std::string line; count < kMaxLines && std::getline(lines, line);) {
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

std::string HostBuild::compile() const {
  const TemporaryDirectory root;
  write_file(root.path() / "exports", fmt::format("{{ global: {} local: *; }};\n", exports));
  for (const auto& [name, text] : model) write_file(root.path() / "model" / name, text);
  for (const auto& [name, text] : project) write_file(root.path() / "project" / name, text);
  if (!succeeds(command_of(*this), root.path() / "project", root.path() / "log"))
    fail<DeviceFault>("the source does not compile for the model:{}", summary_of(read_file(root.path() / "log")));
  return read_file(root.path() / "built.so");
}

std::string HostBuild::key() const {
  std::string text = "host build " TILEFOLD_VERSION + exports;
  for (const std::string& word : command_of(*this)) text += word + ' ';
  for (const SourceFiles* files : {&project, &model}) {
    for (const auto& [name, contents] : *files) text.append(name).append(1, '\0').append(contents).push_back('\0');
  }
  return text;
}

HostLibrary::HostLibrary(std::string_view bytes) {
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "program.so";
  write_file(path, bytes);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (handle == nullptr) fail<DeviceFault>("the built program cannot be loaded: {}", dlerror());
  handle_ = {handle, dlclose};
}

void* HostLibrary::symbol(const std::string& name) const {
  void* const address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) fail<DeviceFault>("the program has no {}", name);
  return address;
}

}  // namespace tilefold
