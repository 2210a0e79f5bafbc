#pragma once

#include <string>
#include <vector>

#include "backend/ascend/codegen/regbase/register_code.h"
#include "backend/ascend/plan/vector_calls.h"
#include "scalar/builder.h"

namespace tilefold::ascend {

/// The element type of a pointer into this place's plane.
std::string_view pointee_of(const Place& place);

/// A vector function's parameter that points to a plane.
struct Pointer {
  std::string stem;  ///< What the registers that are loaded from it are named after.
  std::string name;
  DType word;
  DType stored;
};
using Pointers = std::vector<Pointer>;

/// A vector function that is being written: its parameters, its loops, and its loads and stores.
class VectorDraft : public RegisterCode {
 public:
  using RegisterCode::RegisterCode;

  Pointer pointer(const Place& place, DType word);
  /// One parameter for each word, all of them planes of words.
  Pointers planes(const std::string& stem, const std::vector<DType>& words);
  Word scalar(const Place& place, DType word);
  /// Adds parameters such as "uint16_t rows".
  void take(std::initializer_list<std::string_view> sizes) {
    params_.insert(params_.end(), sizes.begin(), sizes.end());
  }

  template <class Body>
  void loop(std::string_view counter, std::string_view count, const Body& write) {
    body().block(fmt::format("for (uint16_t {0} = 0; {0} < {1}; ++{0})", counter, count), write);
  }

  /// Writes a loop over the `vectors` of a row, in which `mask` has the active lanes.
  template <class Body>
  void loop_over(std::string_view count, const Body& write, std::string_view vectors = "vectors") {
    body().line("uint32_t left = {};", count);
    loop("i", vectors, [&] {
      take_mask();
      write();
    });
  }

  void count_vectors(std::string_view count) { body().line("const uint16_t vectors = kit::VectorCount({});", count); }

  Word load(const Pointer& from, std::string_view at);
  Words load(const Pointers& from, std::string_view at);
  /// One element, in every lane.
  Word broadcast(const Pointer& from, std::string_view at);
  void store(const Pointers& to, std::string_view at, const Words& words, std::string_view mask = "mask");
  void store_first_lanes(const Pointers& to, std::string_view at, const Words& words);

  /// Applies `make` to each lane's number and a scalar.
  Words from_lanes(const Word& scalar, const std::function<Values(Value, Value)>& make);
  /// Folds the lanes in order and in place, into the first.
  void merge_lanes(const LegalizedMonoid& monoid, const Words& states);

  /// The text after the function's name. A parameter that the body does not use has no name.
  std::string definition() const;

 private:
  Word load_as(const Pointer& from, std::string_view at, std::string_view dist);

  std::vector<std::string> params_;
};

}  // namespace tilefold::ascend
