#pragma once

#include <string>
#include <vector>

#include "backend/ascend/plan/vector_stage.h"

namespace tilefold::ascend {

/// An operator's `__simd_vf__` functions. Each method writes one, unless an identical one exists, and returns its name.
/// The comments list that function's parameters: a pointer for each plane, and then the sizes.
class VectorFunctionWriter {
 public:
  /// (results, params, count). A parameter in Area::Scalars is passed by value.
  std::string chain(const VectorCall& call);
  /// For a chain that walks the outputs: the names of its functions for rows and for columns (walks.h).
  std::pair<std::string, std::string> walks(const VectorCall& call);
  /// (dst, a, b, rows, pitch, width)
  std::string combine(const LegalizedMonoid& monoid);
  /// (results, carry, src, rows, pitch, width). The first scans down the columns, and the second along each row.
  std::string scan_columns(const ScanLoop& scan);
  std::string scan_rows(const ScanLoop& scan);
  /// (carry, totals, rows, pitch, width). It takes each carry past a column of totals.
  std::string advance(const ScanLoop& scan);

  std::string text() const;

 private:
  struct Written {
    std::string stem;
    std::string name;
    std::string comment;
    std::string definition;  ///< The text after its name.
  };

  std::string add(const std::string& stem, std::string comment, const std::string& definition);

  std::vector<Written> written_;
};

}  // namespace tilefold::ascend
