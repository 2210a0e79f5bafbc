#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "scalar/function.h"
#include "tilefold/platform.h"

namespace tilefold {

/// The uses of a device's local memory. The planes of the first five hold a tile's elements, and those of the next four
/// its outputs.
enum class Area : uint8_t { In, Work, States, Pair, Out, PostIn, PostWork, Root, PostOut, Scalars };
inline constexpr size_t kAreaCount = 10;

/// Where a value lies. One of 8 bytes takes two planes.
struct Place {
  Area area = Area::In;
  int64_t plane = 0;
  DType dtype = DType::Bool;
};
using Places = std::vector<Place>;

/// One step of the work on a tile.
struct VectorCall {
  enum class Kind : uint8_t {
    Chain,   ///< `body`, which is in words.
    Split,   ///< From a 64-bit integer to a plane for each of its words.
    Join,    ///< The reverse.
    Spread,  ///< From each output to all its elements.
    Reduce,  ///< From States to Root, by the stage's reduction number `reduction`.
    Zero,
    Body,  ///< The custom operation's, whose arguments are `params`.
  };

  Kind kind = Kind::Chain;
  bool is_on_outputs = false;
  Places params = {};
  Places results = {};
  Function body = {};
  int64_t reduction = 0;
  uint32_t layout = 0;  ///< In a custom stage: a bit for each axis that its planes have.
};
using VectorCalls = std::vector<VectorCall>;

/// Lends the planes of one area.
class PlanePool {
 public:
  explicit PlanePool(Area area) : area_(area) {}

  Place take(DType dtype);
  void release(const Place& place) { free_.insert(place.plane); }
  bool holds_outputs() const { return area_ == Area::PostWork; }
  /// The most that were lent at once.
  int64_t size() const { return size_; }

 private:
  Area area_;
  std::set<int64_t> free_;
  int64_t size_ = 0;
};

/// Cuts a function in words into the platform's vector functions, which pass values to each other through `work`. There
/// is a place for each word, except that the two of a 64-bit integer may share one.
VectorCalls cut_into_calls(const Function& function, const Places& params, const Places& results,
                           const Platform& platform, PlanePool& work);

}  // namespace tilefold
