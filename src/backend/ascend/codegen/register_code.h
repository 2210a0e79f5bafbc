#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"
#include "support/text.h"

namespace tilefold::ascend {

/// As Ascend C spells the dtype.
std::string_view device_type(DType dtype);

/// A word in each lane of a vector function. A bool is a mask.
struct Word {
  DType dtype = DType::UInt32;
  std::string name;  ///< Of its register, or else an expression for a scalar.
  bool is_scalar = false;
  bool is_invariant = false;  ///< The same throughout the vector function.
  std::optional<Number> constant = {};
};
using Words = std::vector<Word>;

Word constant_word(Number number);
Words constant_words(const std::vector<Number>& numbers);

/// Writes the body of a vector function. What is invariant is computed once, before the loops.
class RegisterCode {
 public:
  /// Operations are under the mask of this name. `all` is always there.
  explicit RegisterCode(std::string mask) : mask_(std::move(mask)) {}

  TextWriter& body() { return body_; }
  std::string text() const;

  Word declare(DType dtype);
  /// 0, 1, 2, ...
  Word lane_numbers();
  /// Inlines a function in words.
  Words call(const Function& function, const Words& arguments);
  Words select(const Word& condition, const Words& if_set, const Words& if_clear);
  Words gather(const Words& words, const Word& lanes);
  /// Overwrites the registers of `targets`, all at once.
  void assign(const Words& targets, Words values);

  /// An expression for the word's register, seen as one of this dtype.
  std::string view(const Word& word, DType dtype);

 private:
  class Step;

  Word in_register(const Word& word);
  std::string all();

  std::string mask_;
  TextWriter setup_;
  TextWriter body_;
  bool has_all_ = false;
  std::map<std::string, DType> registers_;
  std::map<DType, std::vector<std::string>> declared_;
  std::map<std::pair<DType, std::string>, Word> duplicates_;
};

}  // namespace tilefold::ascend
