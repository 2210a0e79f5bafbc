#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "algebra/monoid.h"
#include "backend/source/c_printer.h"
#include "support/text.h"

namespace tilefold::cuda {

/// Writes scalar functions as CUDA C++. A tuple of scalars is a struct whose fields are `f0`, `f1` and so on.
class FunctionWriter {
 public:
  using Texts = std::vector<std::string>;

  static Texts fields_of(std::string_view tuple, size_t count);

  void tuple(std::string_view name, const std::vector<DType>& dtypes);
  /// Writes a static member that returns a tuple. `arguments` has an expression for each of the function's parameters.
  void member(std::string_view signature, const Function& function, const Texts& arguments);
  /// The same for a step of a fold, in which either zero may win a tie.
  void fold_step(std::string_view signature, const Function& function, const Texts& arguments);
  /// Writes a static member that is one expression.
  void member(std::string_view signature, std::string_view expression);
  /// Writes the members `State`, `identity` and `combine`.
  void monoid(const Monoid& monoid, bool is_of_a_fold);

  /// The definitions of the maths functions that the members written so far call.
  const std::string& maths() const { return maths_.text(); }

  TextWriter out;

 private:
  void write(std::string_view signature, const Function& function, const Texts& arguments, Substitute substitute);
  void define_maths_of(const Function& function);

  TextWriter maths_;
  std::set<std::string> defined_;
};

}  // namespace tilefold::cuda
