#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/codegen/device_types.h"
#include "scalar/function.h"
#include "scalar/number.h"
#include "support/text.h"

namespace tilefold::ascend {

/// A value in a vector function, with 32 bits in each lane. A bool is held in a mask register.
struct Word {
  DType dtype = DType::UInt32;
  std::string name;  ///< Its register's name or, for a scalar, an expression.
  bool is_scalar = false;
  bool is_invariant = false;  ///< The same throughout the vector function.
  std::optional<Number> constant = {};
  bool is_spent = false;  ///< Nothing reads its register after the function that it is passed to.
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

  /// `stem`, or `stem` and a number if that name is taken, and then `suffix`.
  std::string unique(const std::string& stem, std::string_view suffix);
  Word declare(DType dtype, const std::string& stem);
  /// Registers that a loop carries. One for each word of a state.
  Words declare(const std::vector<Number>& like, const std::string& stem);
  void reset(const Words& state, const std::vector<Number>& constants);
  /// Writes `mask = UpdateMask(left)`.
  Word take_mask();
  /// 0, 1, 2, ...
  Word lane_numbers();
  /// The values of some of a function's instructions, by index.
  using Known = std::map<int, Word>;
  /// Computes all of a legalised function that follows from these of its parameters, ahead of the loops that call it.
  Known prepare(const Function& function, const std::map<int64_t, Word>& arguments);
  /// Inlines a legalised function. Where it can, it computes the last results straight into `targets`.
  Words call(const Function& function, const Words& arguments, const Known& known = {}, const Words& targets = {});
  /// Keeps `targets` as they are where the condition is false.
  void assign_where(const Word& condition, const Words& targets, const Words& values);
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
  std::optional<Word> lanes_;
  std::map<std::string, int> name_counts_;
  std::map<std::string, DType> registers_;
  std::map<DType, std::vector<std::string>> declared_;
  std::map<std::pair<DType, std::string>, Word> duplicates_;
};

}  // namespace tilefold::ascend
