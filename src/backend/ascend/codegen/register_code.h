#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"
#include "support/text.h"

namespace tilefold::ascend {

/// The dtype's name in Ascend C.
std::string_view device_type(DType dtype);

/// A value in a vector function, with 32 bits in each lane. A bool is held in a mask register.
struct Word {
  DType dtype = DType::UInt32;
  std::string name;  ///< Its register's name or, for a scalar, an expression.
  bool is_scalar = false;
  bool is_invariant = false;  ///< The same throughout the vector function.
  std::optional<Number> constant = {};
};
using Words = std::vector<Word>;

Word constant_word(Number number);
Words constant_words(const std::vector<Number>& numbers);

/// Writes the body of a vector function. Invariant values are computed once, before the loops.
class RegisterCode {
 public:
  /// `mask` names the mask register that operations use. The name `all` is always available.
  explicit RegisterCode(std::string mask) : mask_(std::move(mask)) {}

  TextWriter& body() { return body_; }
  std::string text() const;

  Word declare(DType dtype);
  /// 0, 1, 2, ...
  Word lane_numbers();
  /// Inlines a legalised function.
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
