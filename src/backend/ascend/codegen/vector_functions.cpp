#include "backend/ascend/codegen/vector_functions.h"

#include <algorithm>

#include "algebra/monoid.h"
#include "backend/ascend/codegen/register_code.h"
#include "backend/source/source_text.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// Planes that are copied to or from global memory are dense. In all others, each value takes a whole word.
DType stored_dtype(const Place& place) {
  const bool is_copied =
      place.area == Area::In || place.area == Area::Out || place.area == Area::PostIn || place.area == Area::PostOut;
  if (bytes_of(place.dtype) == 4) return place.dtype;
  if (!is_copied || bytes_of(place.dtype) == 8) return DType::UInt32;
  return is_half(place.dtype) ? place.dtype : integer_dtype(false, bytes_of(place.dtype));
}

/// A parameter that points to a plane.
struct Pointer {
  std::string name;
  DType word;
  DType stored;
};
using Pointers = std::vector<Pointer>;

/// A vector function that is being written.
class VectorDraft : public RegisterCode {
 public:
  using RegisterCode::RegisterCode;

  Pointer pointer(std::string name, DType word, const Place& place) {
    params.push_back(fmt::format("__ubuf__ {}* {}", pointee_of(place), name));
    return {std::move(name), word, stored_dtype(place)};
  }

  Pointers planes(std::string_view stem, const std::vector<DType>& words) {
    Pointers all;
    for (const DType word : words)
      all.push_back(pointer(words.size() > 1 ? fmt::format("{}{}", stem, all.size()) : std::string(stem), word,
                            {Area::Work, 0, word}));
    return all;
  }

  void take_rows() {
    params = concat(params, std::array<std::string, 3>{"uint16_t rows", "uint32_t pitch", "uint32_t width"});
  }

  template <class Body>
  void loop(std::string_view counter, std::string_view count, const Body& write) {
    body().block(fmt::format("for (uint16_t {0} = 0; {0} < {1}; ++{0})", counter, count), write);
  }

  /// Writes a loop over the vectors of a row, in which `mask` has the active lanes.
  template <class Body>
  void loop_over(std::string_view count, const Body& write) {
    body().line("uint32_t left = {};", count);
    loop("i", "vectors", [&] {
      take_mask();
      write();
    });
  }

  void count_vectors(std::string_view count) { body().line("const uint16_t vectors = kit::VectorCount({});", count); }

  Word take_mask() {
    body().lines("Reg::MaskReg mask = Reg::UpdateMask<uint32_t>(left);");
    return {DType::Bool, "mask"};
  }

  Words load(const Pointers& from, std::string_view at, std::string_view dist = {}) {
    Words words;
    for (const auto& [name, word, stored] : from) {
      const std::string_view unpack = bytes_of(stored) == 1 ? "UNPACK4_B8" : "UNPACK_B16";
      const std::string mode = mode_of("Load", stored, bytes_of(stored) < 4 ? unpack : dist);
      body().line("Reg::LoadAlign{}({}, {} + {});", mode, view(words.emplace_back(declare(word)), stored), name, at);
    }
    return words;
  }

  void store(const Pointers& to, std::string_view at, const Words& words, std::string_view dist = {}) {
    for (size_t i = 0; i < to.size(); ++i) {
      const auto& [name, word, stored] = to[i];
      const std::string_view pack = bytes_of(stored) == 1 ? "PACK4_B32" : "PACK_B32";
      const std::string source = view(words[i], stored);
      body().line("Reg::StoreAlign{}({} + {}, {}, {});", mode_of("Store", stored, bytes_of(stored) < 4 ? pack : dist),
                  name, at, source, dist.empty() ? "mask" : "all");
    }
  }

  /// Applies `make` to each lane's number and a scalar.
  Words from_lanes(const Word& lanes, const Word& scalar, const std::function<Values(Value, Value)>& make) {
    return call(
        build_function(std::array{DType::UInt32, DType::UInt32}, [&](const Values& v) { return make(v[0], v[1]); }),
        {lanes, scalar});
  }

  /// Writes a loop in which each step doubles the distance between the lanes that are combined.
  template <class Body>
  void loop_over_distances(const Body& write) {
    loop("level", "kit::LANE_BITS", [&] { write(Word{DType::UInt32, "1U << level", true}); });
  }

  std::vector<std::string> params;

 private:
  static std::string mode_of(std::string_view direction, DType stored, std::string_view dist) {
    return dist.empty() ? "" : fmt::format("<{}, Reg::{}Dist::DIST_{}>", device_type(stored), direction, dist);
  }
};

std::string stem_of(const Function& chain) {
  constexpr size_t kMaxNames = 3;
  std::vector<Op> ops;
  std::string stem;
  for (const Instruction& instruction : chain.instructions) {
    const bool is_new = std::ranges::count(ops, instruction.op) == 0;
    if (instruction.operands().empty() || instruction.op == Op::Bitcast || !is_new || ops.size() == kMaxNames) continue;
    ops.push_back(instruction.op);
    stem += camel_case(info_of(instruction.op).name);
  }
  return stem.empty() ? "Move" : stem;
}

/// Sklansky's network: in each block of lanes, the upper half is combined with the last prefix of the lower half.
void scan_lanes(VectorDraft& vf, const LegalizedMonoid& monoid, const Word& lanes, const Words& states) {
  vf.loop_over_distances([&](const Word& distance) {
    const Words partner = vf.from_lanes(
        lanes, distance, [](Value lane, Value half) { return Values{(lane | (half - 1)) ^ half, (lane & half) != 0}; });
    const Words combined = vf.call(monoid.combine, concat(vf.gather(states, partner[0]), states));
    vf.assign(states, vf.select(partner[1], combined, states));
  });
}

}  // namespace

std::string_view pointee_of(const Place& place) { return device_type(stored_dtype(place)); }

std::string VectorFunctionWriter::chain(const VectorCall& call) {
  VectorDraft vf("mask");
  Pointers results;
  for (const DType word : call.body.result_dtypes())
    results.push_back(vf.pointer(fmt::format("dst{}", results.size()), word, call.results[results.size()]));
  vf.count_vectors("count");
  vf.loop_over("count", [&] {
    Words arguments;
    for (const DType word : call.body.params) {
      const size_t i = arguments.size();
      if (call.params[i].area == Area::Scalars) {
        arguments.push_back({word, fmt::format("scalar{}", i), true, true});
        vf.params.push_back(fmt::format("{} {}", device_type(word), arguments.back().name));
      } else {
        arguments.push_back(vf.load({vf.pointer(fmt::format("src{}", i), word, call.params[i])}, "i * LANES")[0]);
      }
    }
    vf.store(results, "i * LANES", vf.call(call.body, arguments));
  });
  vf.params.emplace_back("uint32_t count");
  return add(stem_of(call.body), vf.params, vf.text());
}

std::string VectorFunctionWriter::combine(const LegalizedMonoid& monoid) {
  VectorDraft vf("mask");
  const std::vector<DType> words = dtypes_of(monoid.identity);
  const Pointers dst = vf.planes("dst", words);
  const Pointers earlier = vf.planes("a", words);
  const Pointers sources = concat(earlier, vf.planes("b", words));
  vf.take_rows();
  vf.count_vectors("width");
  vf.loop("row", "rows", [&] {
    vf.loop_over("width", [&] {
      vf.body().lines("const uint32_t at = row * pitch + i * LANES;");
      vf.store(dst, "at", vf.call(monoid.combine, vf.load(sources, "at")));
    });
  });
  return add("Combine" + camel_case(monoid.name), vf.params, vf.text());
}

std::string VectorFunctionWriter::reduce_lanes(const LegalizedMonoid& monoid) {
  VectorDraft vf("all");
  const std::vector<DType> words = dtypes_of(monoid.identity);
  const Pointers dst = vf.planes("dst", words);
  const Pointers src = vf.planes("src", words);
  vf.params.emplace_back("uint32_t dstPitch");
  vf.take_rows();
  vf.body().lines("uint32_t left = width;");
  const Word mask = vf.take_mask();
  vf.loop("row", "rows", [&] {
    Words states = vf.load(src, "row * pitch");
    if (const std::optional<Op> op = monoid.plain_op) {
      const std::string source = std::exchange(states[0], vf.declare(words[0])).name;
      vf.body().line("Reg::Reduce<Reg::ReduceType::{}>({}, {}, mask);",
                     op == Op::Add ? "SUM" : upper_case(info_of(*op).name), states[0].name, source);
    } else {
      states = vf.select(mask, states, constant_words(monoid.identity));
      vf.loop_over_distances([&](const Word& distance) {
        const Word partner =
            vf.from_lanes(vf.lane_numbers(), distance, [](Value lane, Value step) { return Values{lane ^ step}; })[0];
        vf.assign(states, vf.call(monoid.combine, concat(states, vf.gather(states, partner))));
      });
    }
    vf.store(dst, "row * dstPitch", states, "FIRST_ELEMENT_B32");
  });
  return add("Reduce" + camel_case(monoid.name), vf.params, vf.text());
}

std::string VectorFunctionWriter::scan_columns(const LegalizedMonoid& monoid, const ScanLoop& scan) {
  VectorDraft vf("mask");
  const Pointers dst = vf.planes("dst", scan.finish.result_dtypes());
  const Pointers carries = vf.planes("carry", scan.advance.result_dtypes());
  const Pointers src = vf.planes("src", dtypes_of(monoid.identity));
  vf.take_rows();
  vf.count_vectors("width");
  vf.loop_over("width", [&] {
    const Words carry = vf.load(carries, "i * LANES");
    vf.loop("row", "rows", [&] {
      vf.body().line("const uint32_t at = {} * pitch + i * LANES;", scan.is_reversed ? "(rows - 1 - row)" : "row");
      const Words element = vf.load(src, "at");
      vf.store(dst, "at",
               vf.call(scan.finish, concat(carry, scan.is_exclusive ? constant_words(monoid.identity) : element)));
      vf.assign(carry, vf.call(scan.advance, concat(carry, element)));
    });
    vf.store(carries, "i * LANES", carry);
  });
  return add(camel_case(monoid.name) + "Columns", vf.params, vf.text());
}

std::string VectorFunctionWriter::scan_rows(const LegalizedMonoid& monoid, const ScanLoop& scan) {
  VectorDraft vf("all");
  const Pointers dst = vf.planes("dst", scan.finish.result_dtypes());
  const Pointers carries = vf.planes("carry", scan.advance.result_dtypes());
  const Pointers src = vf.planes("src", dtypes_of(monoid.identity));
  vf.take_rows();
  const Words identity = constant_words(monoid.identity);
  const Word lanes = vf.lane_numbers();
  const Word last{DType::UInt32, "LANES - 1", true, true};
  const auto in_order = [&](const Words& words) {
    if (!scan.is_reversed) return words;
    return vf.gather(words, vf.from_lanes(lanes, last, [](Value lane, Value end) { return Values{lane ^ end}; })[0]);
  };
  vf.count_vectors("width");
  vf.loop("row", "rows", [&] {
    const Words carry = vf.load(carries, "row", "BRC_B32");
    vf.loop("i", "vectors", [&] {
      vf.body().line("const uint32_t first = {} * LANES;", scan.is_reversed ? "(vectors - 1 - i)" : "i");
      vf.body().lines("uint32_t left = width - first;");
      const Word mask = vf.take_mask();
      const Words prefixes = in_order(vf.select(mask, vf.load(src, "row * pitch + first"), identity));
      scan_lanes(vf, monoid, lanes, prefixes);
      Words seen = prefixes;
      if (scan.is_exclusive) {
        const Words before =
            vf.from_lanes(lanes, last, [](Value lane, Value end) { return Values{(lane + end) & end, lane != 0}; });
        seen = vf.select(before[1], vf.gather(prefixes, before[0]), identity);
      }
      vf.store(dst, "row * pitch + first", in_order(vf.call(scan.finish, concat(carry, seen))));
      vf.assign(carry, vf.call(scan.advance, concat(carry, vf.gather(prefixes, last))));
    });
    vf.store(carries, "row", carry, "FIRST_ELEMENT_B32");
  });
  return add(camel_case(monoid.name) + "Rows", vf.params, vf.text());
}

std::string VectorFunctionWriter::add(const std::string& stem, const std::vector<std::string>& params,
                                      const std::string& body) {
  TextWriter out;
  out.block(fmt::format("({})", comma_separated(params, std::identity())), [&] { out.lines(body); });
  if (const auto same = std::ranges::find(written_, out.text(), &Written::definition); same != written_.end())
    return same->name;
  const int64_t namesakes = std::ranges::count(written_, stem, &Written::stem);
  const std::string name = namesakes == 0 ? stem + "Vf" : fmt::format("{}Vf{}", stem, namesakes + 1);
  return written_.emplace_back(Written{stem, name, out.text()}).name;
}

std::string VectorFunctionWriter::text() const {
  std::string text;
  for (const auto& [stem, name, definition] : written_)
    text += fmt::format("__simd_vf__ inline void {}{}\n", name, definition);
  return text;
}

}  // namespace tilefold::ascend
