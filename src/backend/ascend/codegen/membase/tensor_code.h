#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "backend/ascend/codegen/compute_writer.h"

namespace tilefold::ascend {

/// Writes tensor calls as statements of one function. It names each plane at its first use, and puts a barrier before
/// a call only if that depends on one since the last barrier.
class TensorCode {
 public:
  /// Gives the expression for an area's planes.
  using PlanesOf = std::function<std::string(Area)>;

  /// With `shares_planes`, the planes with one number in any areas but Area::Work may be the same memory.
  TensorCode(TextWriter& out, PlanesOf planes_of, bool shares_planes)
      : out_(out), planes_of_(std::move(planes_of)), shares_planes_(shares_planes) {}

  /// For any call but a Fold. `count` is the expression for the number of values at its level.
  void write(const TensorCall& call, const std::string& count);
  /// A sum, maximum or minimum of floats.
  void write_plain_fold(const TensorCall& call, const LegalizedMonoid& monoid, const std::string& count);
  /// Any other reduction. `monoid` is the name of its struct.
  void write_merger(const TensorCall& call, const std::string& monoid, const std::string& count);
  /// Returns false from the function unless every output's flag is 1.
  void write_check(const Place& flags, const TensorCall& call);
  /// Writes a statement that may touch any plane, and that ends with a barrier of its own.
  void write_fenced(const std::string& statement);
  /// Waits for the calls since the last barrier, if there are any.
  void barrier();

 private:
  using Plane = std::pair<Area, int64_t>;

  void write_apply(const TensorCall& call, const std::string& count);
  void write_arithmetic(const TensorCall& call, const std::string& count);
  void write_comparison(const TensorCall& call, const std::string& count);
  void write_multiply_add(const TensorCall& call, const std::string& count);
  void write_move(const Place& to, const TensorOperand& from, const std::string& count);
  void write_load(const TensorCall& call, const std::string& count);
  void write_store(const TensorCall& call, const std::string& count);
  void write_broadcast(std::string_view operation, const Place& result, const Place& elements, const Place& values);
  /// Writes `AscendC::name(result, operands..., rest)`. `view` is the element type that it sees them as, if not theirs.
  void issue(std::string_view name, const Place& result, const std::vector<TensorOperand>& operands,
             const std::string& rest, std::string_view view = {});

  std::string tensor(const Place& place, std::string_view view = {});
  std::string spare(const TensorCall& call) const;
  Plane plane_of(const Place& place) const;

  TextWriter& out_;
  PlanesOf planes_of_;
  bool shares_planes_;
  std::map<std::pair<std::string, std::string>, std::string> names_;  ///< By expression and stem.
  std::set<std::string> taken_;
  std::set<Plane> read_;
  std::set<Plane> written_;
};

}  // namespace tilefold::ascend
