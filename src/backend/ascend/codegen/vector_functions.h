#pragma once

#include <string>
#include <vector>

#include "backend/ascend/plan/vector_stage.h"

namespace tilefold::ascend {

/// The element type of a pointer into this place's plane.
std::string_view pointee_of(const Place& place);

/// An operator's `__simd_vf__` functions. Each method writes one, unless an identical one exists, and returns its name.
/// The comments list that function's parameters: a pointer for each plane, and then the sizes.
class VectorFunctionWriter {
 public:
  /// (results, params, count). A parameter in Area::Scalars is passed by value.
  std::string chain(const VectorCall& call);
  /// (dst, a, b, rows, pitch, width)
  std::string combine(const LegalizedMonoid& monoid);
  /// (dst, src, dstPitch, rows, pitch, width)
  std::string reduce_lanes(const LegalizedMonoid& monoid);
  /// (results, carry, src, rows, pitch, width). The first scans down the columns, and the second along each row.
  std::string scan_columns(const LegalizedMonoid& monoid, const ScanLoop& scan);
  std::string scan_rows(const LegalizedMonoid& monoid, const ScanLoop& scan);

  std::string text() const;

 private:
  struct Written {
    std::string stem;
    std::string name;
    std::string definition;  ///< The text after its name.
  };

  std::string add(const std::string& stem, const std::vector<std::string>& params, const std::string& body);

  std::vector<Written> written_;
};

}  // namespace tilefold::ascend
