#pragma once

#include <string>

#include "backend/source/source_text.h"
#include "graph/custom_definition.h"

namespace tilefold {

/// The source of the custom operations in one translation unit. Each text goes unchanged into a file of its own, which
/// is included inside a namespace of its own.
class CustomSources {
 public:
  explicit CustomSources(std::string CustomArgs::* language) : language_(language) {}

  /// Returns the qualified name of the operation's body.
  std::string add(const CustomDefinition& op);
  /// The code that includes the files. Each namespace begins with `preamble`.
  std::string inclusions(std::string_view preamble) const;
  SourceFiles files(const std::string& folder = "") const;

 private:
  std::string CustomArgs::* language_;
  SourceFiles by_namespace_;
};

}  // namespace tilefold
