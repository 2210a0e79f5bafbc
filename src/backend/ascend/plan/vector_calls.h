#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"
#include "tilefold/platform.h"

namespace tilefold {

/// What a plane of local memory has a value for. A *shared* value, such as a norm's weight, is the same for every
/// output, and varies only along the R axes.
enum class Level : uint8_t { Elements, Shared, Outputs, Scalars };

/// The areas of local memory, each of which consists of *planes*. They are in the order of their levels.
enum class Area : uint8_t {
  In,
  Work,
  States,
  Prefixes,
  Out,
  Shared,
  SharedWork,
  PostIn,
  PostWork,
  Root,
  PostOut,
  Scalars
};
inline constexpr size_t kAreaCount = 12;

Level level_of(Area area);
/// The area for what is computed on the way at a level.
Area work_area_of(Level level);
/// Whether its planes are copied to or from global memory. Those are dense; in all others, a value takes a whole word.
bool is_copied(Area area);

/// Where a value is in local memory.
struct Place {
  Area area = Area::In;
  /// The bytes that one value takes in all the area's earlier planes. For a scalar, its index.
  int64_t plane = 0;
  DType dtype = DType::Bool;
  /// For the reader of emitted code. An input or a result has only its `buffer`, since the operator names those.
  std::string name = {};
  std::optional<int64_t> buffer = {};
};
using Places = std::vector<Place>;

/// A monoid after 32-bit legalisation (see legalize.h).
struct LegalizedMonoid {
  std::string name;
  std::vector<Number> identity;
  Function combine;
  /// Add, Max or Min, if the state is one word and the hardware's reduction instruction can combine it.
  std::optional<Op> plain_op = {};
};

/// Several folds that run in one pass, with their states concatenated.
struct LegalizedReduction {
  int64_t planes() const;

  std::vector<LegalizedMonoid> monoids;
  bool is_ordered = false;
};

/// What the user's formula computes in a step, before it is legalised and cut. It is for comments.
struct StepFormula {
  Function function;
  Places params;
  Places results;
  std::vector<std::string> reducers = {};  ///< For each result, the name of what folds it, if anything does.
};

/// What a TensorCall reads: a plane, one of the stage's scalars, or a constant.
struct TensorOperand {
  bool is_scalar() const { return place.area == Area::Scalars; }

  Place place;
  std::optional<Number> constant = {};
};

/// One operation on whole planes, for a chip without registers. A bool's plane has a bit for each value.
struct TensorCall {
  enum class Kind : uint8_t {
    Apply,  ///< One operand of an arithmetic `op` may be of an outer level, and is then broadcast.
    Move,   ///< Its operand may be a scalar, or of an outer level.
    Load,   ///< From a dense array whose elements are not words. `part` is the word of a 64-bit one.
    Store,  ///< The reverse.
    Fold,   ///< By the monoid with the index `part`. It has a result and an operand for each word of the state.
  };

  /// Whether it has an operand of an outer level.
  bool broadcasts() const;

  Kind kind = Kind::Apply;
  Level level = Level::Elements;
  Places results = {};
  std::vector<TensorOperand> operands = {};
  Op op = Op::Param;
  int64_t part = 0;
  int64_t spare_planes = 0;  ///< How many it overwrites on the way. They are in a row, from `spare` on.
  Place spare = {};
};
using TensorCalls = std::vector<TensorCall>;

/// One step of the work on a tile.
struct VectorCall {
  enum class Kind : uint8_t {
    Chain,  ///< Runs `body`, which is legalised.
    Split,  ///< Splits a 64-bit integer into a plane for each of its words.
    Join,   ///< The reverse.
    Zero,
    Body,   ///< Calls the custom operation's body on `params`.
    Check,  ///< Ends a plain form, unless its parameter is 1 for every output.
  };

  /// Whether it must know which output each element belongs to. Any other chain is one flat loop.
  bool walks_outputs() const;

  Kind kind = Kind::Chain;
  Level level = Level::Elements;
  Places params = {};
  Places results = {};
  Function body = {};
  /// If it has monoids, the body's last results are an element's state. The call folds those in registers, and its
  /// last `results` get one state for each output.
  LegalizedReduction reduction = {};
  uint32_t layout = 0;  ///< In a custom stage: a bit for each axis that its planes have.
  std::shared_ptr<const StepFormula> formula = {};
  int64_t part = 0;  ///< Counts from 1, if the formula takes several calls.
  /// On a chip without registers, what a chain consists of. A body or a check has one, which only asks for spare
  /// planes.
  TensorCalls tensor_calls = {};
};
using VectorCalls = std::vector<VectorCall>;

/// Allocates the planes of one area, which have a word for each value.
class PlanePool {
 public:
  explicit PlanePool(Area area) : area_(area) {}

  Place take(DType dtype, std::string name);
  void release(const Place& place) { free_.insert(place.plane); }
  Level level() const { return level_of(area_); }
  /// What one value takes in all the planes that were in use at once.
  int64_t bytes() const { return bytes_; }

 private:
  Area area_;
  std::set<int64_t> free_;
  int64_t bytes_ = 0;
};

/// Cuts a legalised function into vector functions within the platform's limits and the registers. They pass values to
/// each other through planes of `work`. `params` and `results` have a place for each word, but a 64-bit integer's two
/// words may share one. The last function runs the reduction, if there is one.
///
/// For example, a function of 10 operations becomes two chains if `max_chain` is 7, and each value that crosses the
/// cut takes a plane.
VectorCalls cut_into_calls(const VectorCall& whole, const Platform& platform, PlanePool& work);

/// `stem`, or `stem` with the lowest number from 2 on that `taken` lacks. It adds the name to those.
std::string unused_name(const std::string& stem, std::set<std::string>& taken);

/// A word for what an operation gives, such as "quotient", to name a value after.
std::string noun_for(Op op);

}  // namespace tilefold
