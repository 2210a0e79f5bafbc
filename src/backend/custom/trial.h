#pragma once

#include <random>
#include <string_view>
#include <vector>

#include "backend/custom/body.h"
#include "scalar/number.h"

namespace tilefold {

/// A run of a body whose results go to dense arrays of its own. They start filled with one byte, which shows what the
/// body does not write. Arguments are numbered as in CustomUse, and include the batch axes.
class Trial {
 public:
  /// Reads the inputs of `given` where they lie.
  Trial(BodyPart given, unsigned char fill);
  /// Works on copies of the inputs.
  static Trial on_copies(const BodyPart& given, unsigned char fill);

  const BodyPart& part() const { return part_; }
  const Array& array(int64_t argument) const { return arrays_[argument]; }
  /// Only for a result, or an input that has been copied.
  std::string_view bytes_in(int64_t argument) const;
  Number element(int64_t argument, int64_t index) const;
  bool is_unwritten(int64_t argument, int64_t index) const;
  /// Quicker than asking for each element, but it may also be true if two neighbours hold the fill between them.
  bool may_have_unwritten(int64_t argument) const;

  /// Flips the last bit of about half the float elements of the inputs, which must be copies.
  void perturb_inputs(std::minstd_rand& random);
  void run_whole() const { part_.run(); }
  /// Runs the first index alone, then the second half of the axis, and then the rest of the first half.
  void run_in_pieces(int64_t axis) const;
  void copy_results_to(const BodyPart& target) const;

 private:
  BodyPart part_;
  char fill_;
  std::vector<Array> arrays_;
};

/// One argument of a part, with its batch axes.
Array batched_array(const BodyPart& part, int64_t argument);

/// Gives one argument of a part new, dense memory.
void reallocate(BodyPart& part, int64_t argument);

/// The index of the argument after the last result. Scratch and slots follow.
int64_t end_of_results(const CustomUse& use);

}  // namespace tilefold
