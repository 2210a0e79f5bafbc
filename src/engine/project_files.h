#pragma once

#include <filesystem>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold {

/// Writes all the files below `directory` and returns their paths, or throws and leaves the directory as it was.
/// A file with other contents is replaced only if `overwrite` is set and it is not read-only. It keeps its mode and
/// group.
std::vector<std::filesystem::path> write_project(const SourceFiles& files, const std::filesystem::path& directory,
                                                 bool overwrite);

}  // namespace tilefold
