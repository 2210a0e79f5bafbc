#pragma once

#include <string>

#include "backend/source/source_text.h"
#include "graph/custom_definition.h"

namespace tilefold {

/// The users' source texts that one unit needs. Each lies in a file of its own, as it was given, and is included in a
/// namespace of its own.
class CustomSources {
 public:
  explicit CustomSources(std::string CustomArgs::* language) : language_(language) {}

  /// Gives the name by which its body is called.
  std::string add(const CustomDefinition& op);
  /// Each namespace begins with `preamble`.
  std::string inclusions(std::string_view preamble) const;
  SourceFiles files(const std::string& folder = "") const;

 private:
  std::string CustomArgs::* language_;
  SourceFiles by_namespace_;
};

}  // namespace tilefold
