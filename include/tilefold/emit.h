#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tilefold/dtype.h"

namespace tilefold {

/// How to write a function as a project for a device. Its example arguments give ranks and dtypes, and for the targets
/// "cuda" and "cpu" the extents that the code is quickest for.
struct EmitArgs {
  /// Direct: kernels that a host program launches. Operator: one that is registered with the device's framework.
  /// Torch: a Python package that registers it with PyTorch.
  enum class Form : uint8_t { Direct, Operator, Torch };
  /// Fixed: those of the formula. Otherwise each call gives its own, for arrays of any rank.
  enum class Axes : uint8_t { Fixed, Attribute, Input };

  std::string target = "ascend950";
  std::filesystem::path directory;
  std::string name = {};  ///< By default, the function's.
  /// One instance for each. It replaces the first array's dtype in every array that has that.
  std::vector<DType> dtypes = {};
  Form form = Form::Direct;
  Axes axes = Axes::Fixed;
  /// The default meaning of an empty list of axes: none of them, rather than all.
  bool noop_with_empty_axes = false;

  std::vector<std::string> argument_names = {};
  std::vector<std::string> result_names = {};
  /// The arrays that a call may leave out, each with the value that its elements then have.
  std::map<std::string, double> optional = {};
  /// Whether a file that is there already may be replaced with other contents.
  bool overwrite = false;
  /// For Form::Torch: whether the package also has a backward operator, and registers it with autograd.
  bool gradient = false;
  /// For the target "cpu": some of "x86-64", "x86-64-v3" and "x86-64-v4". By default, the last two.
  std::vector<std::string> instruction_sets = {};
};

}  // namespace tilefold
