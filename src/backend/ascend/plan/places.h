#pragma once

#include <map>

#include "backend/ascend/plan/step.h"
#include "backend/ascend/plan/vector_stage.h"

namespace tilefold {

/// Gives a stage's arrays and scalars their places in local memory, and counts the planes of each area.
class StagePlaces {
 public:
  /// It adds to the stage's `operands` and `footprint`.
  StagePlaces(const Program& program, VectorStage& stage);

  /// The plane that an array is copied to or from. `layout` is as in VectorCall.
  Place of_array(const Operand& operand, Area area, uint32_t layout);
  /// The area for an array that every element reads. One that is the same along the R axes, or along the A axes, is
  /// copied without its repeats and broadcast as it is loaded into registers.
  Area area_for_elements(const Operand& operand) const;
  /// A place for each word of a scalar of the program, and the dtype that those hold.
  std::pair<Places, DType> of_scalar(int64_t index);
  /// The area's next planes, one for each word.
  Places next(Area area, DType dtype, const std::string& name);
  PlanePool& work(Level level) { return pools_[static_cast<size_t>(level)]; }
  std::span<PlanePool> pools() { return pools_; }
  /// What a reader would call a temporary array: "mean" after the stage that writes it, or "exponential".
  std::string name_of_temporary(int64_t buffer) const;
  /// Starts the names afresh, for another form of the same program.
  void name_temporaries_of(const Program& program);
  std::string new_name(const std::string& stem) { return unused_name(stem, names_); }

  /// Sets the stage's `scalars`, and puts its operands in order.
  void finish();

 private:
  int64_t& bytes_in(Area area) { return stage_.footprint[static_cast<size_t>(area)]; }

  const Program& program_;
  VectorStage& stage_;
  std::set<std::string> names_;
  std::map<int64_t, std::string> temporaries_;
  Builder scalars_;
  Values scalar_values_;
  Values scalar_words_;
  std::map<int64_t, int64_t> scalar_planes_;
  std::array<PlanePool, 3> pools_ = {PlanePool(Area::Work), PlanePool(Area::SharedWork), PlanePool(Area::PostWork)};
};

/// The first word of a stage's or a reducer's name, with "sum" for "add".
std::string identifier_for(std::string_view name);

}  // namespace tilefold
