#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "scalar/function.h"
#include "tilefold/platform.h"

namespace tilefold {

/// The areas of local memory. Each consists of *planes*: buffers with one value for each element of a tile (In to Out)
/// or for each of its outputs (PostIn to PostOut).
enum class Area : uint8_t { In, Work, States, Pair, Out, PostIn, PostWork, Root, PostOut, Scalars };
inline constexpr size_t kAreaCount = 10;

/// Where a value is in local memory. A value of 8 bytes takes two planes.
struct Place {
  Area area = Area::In;
  int64_t plane = 0;
  DType dtype = DType::Bool;
};
using Places = std::vector<Place>;

/// One step of the work on a tile.
struct VectorCall {
  enum class Kind : uint8_t {
    Chain,   ///< Runs `body`, which is legalised.
    Split,   ///< Splits a 64-bit integer into a plane for each of its words.
    Join,    ///< The reverse.
    Spread,  ///< Broadcasts each output to all its elements.
    Reduce,  ///< Reduces States into Root, with the stage's reduction number `reduction`.
    Zero,
    Body,  ///< Calls the custom operation's body on `params`.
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

/// Allocates the planes of one area.
class PlanePool {
 public:
  explicit PlanePool(Area area) : area_(area) {}

  Place take(DType dtype);
  void release(const Place& place) { free_.insert(place.plane); }
  bool holds_outputs() const { return area_ == Area::PostWork; }
  /// The maximum number that were in use at once.
  int64_t size() const { return size_; }

 private:
  Area area_;
  std::set<int64_t> free_;
  int64_t size_ = 0;
};

/// Cuts a legalised function into vector functions within the platform's limits. They pass values to each other through
/// planes of `work`. `params` and `results` have a place for each word, but a 64-bit integer's two words may share one.
///
/// For example, a function of 10 operations becomes two chains if `max_chain` is 7, and each value that crosses the
/// cut takes a plane.
VectorCalls cut_into_calls(const Function& function, const Places& params, const Places& results,
                           const Platform& platform, PlanePool& work);

}  // namespace tilefold
