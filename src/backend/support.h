// Each back end declares the features that it lacks, and every "does not support" error is made here, from that
// declaration. The tests read the same declaration, so a back end cannot silently stop supporting something.
//
//   constexpr Support kSupport("CUDA", {Feature::Groups});
//   kSupport.refuse({Feature::Groups, "group_sum"});   // TypeError: CUDA does not support groups: group_sum
//   kSupport.refuse({Feature::Float64});               // InternalError, since it was not declared

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace tilefold {

struct Program;

/// Something that the CPU can run and another back end may not.
enum class Feature : uint8_t {
  Groups,
  MovingWindows,
  Sorts,  ///< All order statistics but the selections that become networks.
  Float64,
  Float64Arithmetic,
  FloatBitcasts,  ///< Of floats other than float32.
  Int64Division,
  Int64Shifts,
  BackwardViews,
  NoArrays,
  Gathers,
  CommonDivisors,
  // The rest concern custom operations.
  HostOnlyBodies,  ///< Given no source in the back end's language.
  CheckedBodies,
  ArraysAsScalars,
  LongMaps,  ///< An argument's indexing map has many letters.
};

struct FeatureInfo {
  std::string_view name;
  /// What follows "does not support" in the error. Each `{}` stands for a detail of the Refusal.
  std::string_view wording;
};

FeatureInfo info_of(Feature feature);

/// One use of a feature that a back end lacks.
struct Refusal {
  Feature feature = Feature::Groups;
  std::string detail = {};
  std::string second_detail = {};
};

class Support {
 public:
  /// `name` is the subject of the errors.
  constexpr Support(std::string_view name, std::initializer_list<Feature> missing) : name_(name) {
    for (const Feature feature : missing) missing_ |= bit_of(feature);
  }

  bool lacks(Feature feature) const { return (missing_ & bit_of(feature)) != 0; }
  std::vector<Feature> missing() const;

  /// Refuses a program that has a kind of stage or an instruction which the back end lacks.
  void check(const Program& program) const;
  /// Throws a TypeError, or an InternalError if the feature is not declared as missing. `subject` replaces the back
  /// end's name, for a limit of one chip.
  [[noreturn]] void refuse(const Refusal& refusal, std::string_view subject = {}) const;

 private:
  static constexpr uint64_t bit_of(Feature feature) { return uint64_t{1} << static_cast<int>(feature); }

  std::string_view name_;
  uint64_t missing_ = 0;
};

}  // namespace tilefold
