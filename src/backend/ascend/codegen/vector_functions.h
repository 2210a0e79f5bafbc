#pragma once

#include <string>
#include <vector>

#include "backend/ascend/plan/device_stage.h"

namespace tilefold::ascend {

/// What a pointer into the plane of this place points to.
std::string_view pointee_of(const Place& place);

/// An operator's `__simd_vf__` functions. Each method writes one, unless the same is there already, and gives its name.
/// Their parameters are a pointer for each plane, in the order shown, and then the sizes.
class VectorFunctionWriter {
 public:
  /// (results, params, count). A parameter in Area::Scalars is passed by value.
  std::string chain(const VectorCall& call);
  /// (dst, a, b, rows, pitch, width)
  std::string combine(const WordMonoid& monoid);
  /// (dst, src, dstPitch, rows, pitch, width)
  std::string reduce_lanes(const WordMonoid& monoid);
  /// (results, carry, src, rows, pitch, width). The first scans down the columns, and the second along each row.
  std::string scan_columns(const WordMonoid& monoid, const WordScan& scan);
  std::string scan_rows(const WordMonoid& monoid, const WordScan& scan);

  std::string text() const;

 private:
  struct Written {
    std::string stem;
    std::string name;
    std::string definition;  ///< From its parameters on.
  };

  std::string add(const std::string& stem, const std::vector<std::string>& params, const std::string& body);

  std::vector<Written> written_;
};

}  // namespace tilefold::ascend
