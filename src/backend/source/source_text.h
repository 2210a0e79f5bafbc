#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tilefold {

/// The text of each file, by its path within a project.
using SourceFiles = std::map<std::string, std::string>;

/// The embedded files in a folder, whose name ends with a slash, by their paths within it.
SourceFiles embedded_under(std::string_view folder);

/// Replaces each `@KEY@`. A key that has a line to itself stands for any number of lines, which keep its indent. Keys
/// within a value are not replaced.
std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& values);

/// Breaks long lines of C++ after commas, or between the words of a comment.
std::string wrapped(std::string_view code);

/// Whether it starts with a letter, and has only letters, digits and single underscores between them.
bool is_plain_identifier(std::string_view name);

/// Turns `layer_norm` into `LayerNorm`. Any character other than a letter or a digit separates two words.
std::string camel_case(std::string_view name);
std::string upper_case(std::string_view name);

}  // namespace tilefold
