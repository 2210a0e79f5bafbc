#include "backend/ascend/codegen/regbase/vector_draft.h"

#include <cctype>

#include "backend/source/source_text.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

DType stored_dtype(const Place& place) {
  if (bytes_of(place.dtype) == 4) return place.dtype;
  if (!is_copied(place.area) || bytes_of(place.dtype) == 8) return DType::UInt32;
  return is_half(place.dtype) ? place.dtype : integer_dtype(false, bytes_of(place.dtype));
}

std::string mode_of(std::string_view direction, DType stored, std::string_view dist) {
  return dist.empty() ? "" : fmt::format("<{}, Reg::{}Dist::DIST_{}>", device_type(stored), direction, dist);
}

bool has_word(std::string_view text, std::string_view word) {
  const auto is_letter = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

}  // namespace

std::string_view pointee_of(const Place& place) { return device_type(stored_dtype(place)); }

Pointer VectorDraft::pointer(const Place& place, DType word) {
  const std::string name = unique(place.name, "Ub");
  params_.push_back(fmt::format("__ubuf__ {}* {}", pointee_of(place), name));
  return {place.name, name, word, stored_dtype(place)};
}

Pointers VectorDraft::planes(const std::string& stem, const std::vector<DType>& words) {
  Pointers all;
  for (const DType word : words) all.push_back(pointer({Area::Work, 0, word, stem}, word));
  return all;
}

Word VectorDraft::scalar(const Place& place, DType word) {
  params_.push_back(fmt::format("{} {}", device_type(word), place.name));
  return {word, place.name, true, true};
}

Word VectorDraft::load_as(const Pointer& from, std::string_view at, std::string_view dist) {
  Word word = declare(from.word, from.stem);
  body().line("Reg::LoadAlign{}({}, {} + {});", mode_of("Load", from.stored, dist), view(word, from.stored), from.name,
              at);
  return word;
}

Word VectorDraft::load(const Pointer& from, std::string_view at) {
  const int64_t bytes = bytes_of(from.stored);
  const std::string_view unpack = bytes == 1 ? "UNPACK4_B8" : "UNPACK_B16";
  return load_as(from, at, bytes < 4 ? unpack : "");
}

Words VectorDraft::load(const Pointers& from, std::string_view at) {
  Words words;
  for (const Pointer& plane : from) words.push_back(load(plane, at));
  return words;
}

Word VectorDraft::broadcast(const Pointer& from, std::string_view at) {
  return load_as(from, at, fmt::format("BRC_B{}", 8 * bytes_of(from.stored)));
}

void VectorDraft::store(const Pointers& to, std::string_view at, const Words& words, std::string_view mask) {
  for (size_t i = 0; i < to.size(); ++i) {
    const DType stored = to[i].stored;
    const std::string_view pack = bytes_of(stored) == 1 ? "PACK4_B32" : "PACK_B32";
    const std::string source = view(words[i], stored);
    body().line("Reg::StoreAlign{}({} + {}, {}, {});", mode_of("Store", stored, bytes_of(stored) < 4 ? pack : ""),
                to[i].name, at, source, mask);
  }
}

void VectorDraft::store_first_lanes(const Pointers& to, std::string_view at, const Words& words) {
  for (size_t i = 0; i < to.size(); ++i) {
    const std::string source = view(words[i], to[i].stored);
    body().line("Reg::StoreAlign{}({} + {}, {}, all);", mode_of("Store", to[i].stored, "FIRST_ELEMENT_B32"), to[i].name,
                at, source);
  }
}

Words VectorDraft::from_lanes(const Word& scalar, const std::function<Values(Value, Value)>& make) {
  return call(
      build_function(std::array{DType::UInt32, DType::UInt32}, [&](const Values& v) { return make(v[0], v[1]); }),
      {lane_numbers(), scalar});
}

void VectorDraft::merge_lanes(const LegalizedMonoid& monoid, const Words& states) {
  if (const std::optional<Op> op = monoid.plain_op) {
    body().line("Reg::Reduce<Reg::ReduceType::{0}>({1}, {1}, all);",
                op == Op::Add ? "SUM" : upper_case(info_of(*op).name), states[0].name);
    return;
  }
  loop("level", "kit::LANE_BITS", [&] {
    const Word distance{DType::UInt32, "1U << level", true};
    const Word partner = from_lanes(distance, [](Value lane, Value step) { return Values{lane ^ step}; })[0];
    assign(states, call(monoid.combine, concat(states, gather(states, partner)), {}, states));
  });
}

std::string VectorDraft::definition() const {
  const std::string statements = text();
  const auto declared = [&](const std::string& param) {
    const size_t space = param.rfind(' ');
    return has_word(statements, param.substr(space + 1)) ? param : param.substr(0, space);
  };
  TextWriter out;
  out.block(fmt::format("({})", comma_separated(params_, declared)), [&] { out.lines(statements); });
  return out.text();
}

}  // namespace tilefold::ascend
