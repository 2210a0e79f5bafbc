#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilefold/array.h"
#include "tilefold/export.h"
#include "tilefold/fuse.h"

namespace tilefold {

/// What a function's reductions have made of some pieces of its arrays.
struct TILEFOLD_API PartialState {
  /// In a format that every later release reads.
  std::string to_bytes() const;
  /// Throws a ValueError if the bytes are damaged, or of a later format.
  static PartialState from_bytes(std::string_view bytes);

  std::vector<Spec> arguments;  ///< The pieces so far, end to end.
  std::string reductions;       ///< Tells the states of different reductions apart.
  std::vector<Array> values;
  /// Tells the states of different functions apart. It is empty in a state of the first format, which did not record
  /// it.
  std::string function = {};
};

/// A function of arrays that come in pieces along one axis, which all its results reduce.
class TILEFOLD_API Mergeable {
 public:
  explicit Mergeable(DynamicFused::Body body, int64_t axis = 0, std::string name = "mergeable function");

  /// Takes a piece of each array, on the host. It may be empty.
  PartialState partial(std::span<const View> pieces) const;
  PartialState merge(const PartialState& earlier, const PartialState& later) const;
  /// What the function gives on all the pieces end to end.
  std::vector<Array> finish(const PartialState& state) const;

 private:
  DynamicFused::Body body_;
  int64_t axis_;
  std::string name_;
};

}  // namespace tilefold
