#include "backend/source/custom_source.h"

#include <fmt/format.h>

#include "support/hash.h"

namespace tilefold {

std::string CustomSources::add(const CustomDefinition& op) {
  const std::string& text = op.args.*language_;
  // Code is cached by the text that includes the file, so the file's name must change with its contents.
  const std::string name = fmt::format("custom{}_{}", camel_case(op.label), fingerprint(text).substr(0, 16));
  by_namespace_[name] = text.ends_with('\n') ? text : text + '\n';
  return name + "::body";
}

std::string CustomSources::inclusions(std::string_view preamble) const {
  std::string text;
  for (const auto& entry : by_namespace_)
    text += fmt::format("namespace {0} {{\n{1}#include \"{0}.h\"\n}}  // namespace {0}\n\n", entry.first, preamble);
  return text;
}

SourceFiles CustomSources::files(const std::string& folder) const {
  SourceFiles files;
  for (const auto& [name, text] : by_namespace_) files[folder + name + ".h"] = text;
  return files;
}

}  // namespace tilefold
