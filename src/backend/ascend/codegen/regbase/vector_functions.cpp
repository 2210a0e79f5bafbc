#include "backend/ascend/codegen/regbase/vector_functions.h"

#include <algorithm>

#include "algebra/monoid.h"
#include "backend/ascend/codegen/formula_text.h"
#include "backend/ascend/codegen/regbase/walks.h"
#include "backend/source/source_text.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// Such as "SumOfX".
std::string stem_of(const VectorCall& call) {
  const auto source = std::ranges::find_if(call.params, [](const Place& x) { return x.area != Area::Scalars; });
  std::string result = camel_case(call.results.back().name);
  if (source == call.params.end()) return result;
  return source->name == call.results.back().name && call.level == Level::Shared
             ? "Widen" + result
             : result + "Of" + camel_case(source->name);
}

/// Sklansky's network: in each block of lanes, the upper half is combined with the last prefix of the lower half. With
/// few words of state, every level's lane numbers and mask stay in registers.
void scan_lanes(VectorDraft& vf, const LegalizedMonoid& monoid, const Words& states) {
  const auto level = [&](const Word& distance) {
    const Words partner = vf.from_lanes(
        distance, [](Value lane, Value half) { return Values{(lane | (half - 1)) ^ half, (lane & half) != 0}; });
    vf.assign_where(partner[1], states, vf.call(monoid.combine, concat(vf.gather(states, partner[0]), states)));
  };
  if (!monoid.plain_op) return vf.loop("level", "kit::LANE_BITS", [&] { level({DType::UInt32, "1U << level", true}); });
  for (uint64_t distance = 1; distance < kLanes; distance *= 2) level(constant_word({DType::UInt32, distance}));
}

/// The parameters that both scans share.
struct ScanPlanes {
  ScanPlanes(VectorDraft& vf, const ScanLoop& scan)
      : prefixes(vf.planes("prefix", scan.finish.result_dtypes())),
        carries(vf.planes("carry", scan.advance.result_dtypes())),
        elements(vf.planes("element", dtypes_of(scan.monoid.identity))) {
    vf.take({"uint16_t rows", "uint32_t pitch", "uint32_t width"});
    vf.count_vectors("width");
  }

  Pointers prefixes;
  Pointers carries;
  Pointers elements;
};

}  // namespace

std::string VectorFunctionWriter::chain(const VectorCall& call) {
  VectorDraft vf("mask");
  Pointers results;
  for (const DType word : call.body.result_dtypes()) results.push_back(vf.pointer(call.results[results.size()], word));
  vf.count_vectors("count");
  vf.loop_over("count", [&] {
    Words arguments;
    for (const DType word : call.body.params) {
      const Place& place = call.params[arguments.size()];
      const bool is_scalar = place.area == Area::Scalars;
      arguments.push_back(is_scalar ? vf.scalar(place, word) : vf.load(vf.pointer(place, word), "i * LANES"));
      arguments.back().is_spent = !is_scalar;
    }
    vf.store(results, "i * LANES", vf.call(call.body, arguments));
  });
  vf.take({"uint32_t count"});
  return add(stem_of(call), comment_for(call, "///"), vf.definition());
}

std::pair<std::string, std::string> VectorFunctionWriter::walks(const VectorCall& call) {
  const std::string rows = add(stem_of(call) + "Rows", comment_for(call, "///"), walk_along_rows(call));
  return {rows,
          add(stem_of(call) + "Columns", "/// The same, with an output in each lane.\n", walk_down_columns(call))};
}

std::string VectorFunctionWriter::combine(const LegalizedMonoid& monoid) {
  VectorDraft vf("mask");
  const std::vector<DType> words = dtypes_of(monoid.identity);
  const Pointers merged = vf.planes("merged", words);
  const Pointers earlier = vf.planes("earlier", words);
  const Pointers sources = concat(earlier, vf.planes("later", words));
  vf.take({"uint16_t rows", "uint32_t pitch", "uint32_t width"});
  vf.count_vectors("width");
  vf.loop("row", "rows", [&] {
    vf.loop_over("width", [&] {
      vf.body().lines("const uint32_t at = row * pitch + i * LANES;");
      vf.store(merged, "at", vf.call(monoid.combine, vf.load(sources, "at")));
    });
  });
  return add("Merge" + camel_case(monoid.name), fmt::format("/// Merges partial states of {}.\n", monoid.name),
             vf.definition());
}

std::string VectorFunctionWriter::scan_columns(const ScanLoop& scan) {
  VectorDraft vf("mask");
  const ScanPlanes planes(vf, scan);
  vf.loop_over("width", [&] {
    const Words carry = vf.load(planes.carries, "i * LANES");
    vf.loop("row", "rows", [&] {
      vf.body().line("const uint32_t at = {} * pitch + i * LANES;", scan.is_reversed ? "(rows - 1 - row)" : "row");
      const Words element = vf.load(planes.elements, "at");
      const Words seen = scan.is_exclusive ? constant_words(scan.monoid.identity) : element;
      vf.store(planes.prefixes, "at", vf.call(scan.finish, concat(carry, seen)));
      vf.assign(carry, vf.call(scan.advance, concat(carry, element), {}, carry));
    });
    vf.store(planes.carries, "i * LANES", carry);
  });
  return add("Scan" + camel_case(scan.monoid.name) + "Columns",
             fmt::format("/// The running {} down each column, from its carry.\n", scan.monoid.name), vf.definition());
}

std::string VectorFunctionWriter::scan_rows(const ScanLoop& scan) {
  VectorDraft vf("all");
  const ScanPlanes planes(vf, scan);
  const Words identity = constant_words(scan.monoid.identity);
  const Word last{DType::UInt32, "LANES - 1", true, true};
  const auto in_order = [&](const Words& words) {
    if (!scan.is_reversed) return words;
    return vf.gather(words, vf.from_lanes(last, [](Value lane, Value end) { return Values{lane ^ end}; })[0]);
  };
  vf.loop("row", "rows", [&] {
    Words carry;
    for (const Pointer& plane : planes.carries) carry.push_back(vf.broadcast(plane, "row"));
    vf.loop("i", "vectors", [&] {
      vf.body().line("const uint32_t first = {} * LANES;", scan.is_reversed ? "(vectors - 1 - i)" : "i");
      vf.body().lines("uint32_t left = width - first;");
      const Word mask = vf.take_mask();
      const Words prefixes = in_order(vf.select(mask, vf.load(planes.elements, "row * pitch + first"), identity));
      scan_lanes(vf, scan.monoid, prefixes);
      Words seen = prefixes;
      if (scan.is_exclusive) {
        const Words before =
            vf.from_lanes(last, [](Value lane, Value end) { return Values{(lane + end) & end, lane != 0}; });
        seen = vf.select(before[1], vf.gather(prefixes, before[0]), identity);
      }
      vf.store(planes.prefixes, "row * pitch + first", in_order(vf.call(scan.finish, concat(carry, seen))));
      vf.assign(carry, vf.call(scan.advance, concat(carry, vf.gather(prefixes, last)), {}, carry));
    });
    vf.store_first_lanes(planes.carries, "row", carry);
  });
  return add("Scan" + camel_case(scan.monoid.name) + "Rows",
             fmt::format("/// The running {} along each row, from its carry.\n", scan.monoid.name), vf.definition());
}

std::string VectorFunctionWriter::advance(const ScanLoop& scan) {
  VectorDraft vf("mask");
  const Pointers carries = vf.planes("carry", scan.advance.result_dtypes());
  const Pointers totals = vf.planes("total", dtypes_of(scan.monoid.identity));
  vf.take({"uint16_t rows", "uint32_t pitch", "uint32_t width"});
  vf.count_vectors("width");
  vf.loop_over("width", [&] {
    const Words carry = vf.load(carries, "i * LANES");
    vf.loop("row", "rows", [&] {
      vf.assign(carry, vf.call(scan.advance, concat(carry, vf.load(totals, "row * pitch + i * LANES")), {}, carry));
    });
    vf.store(carries, "i * LANES", carry);
  });
  return add("Advance" + camel_case(scan.monoid.name),
             "/// Takes each carry past the stretches that other cores scan.\n", vf.definition());
}

std::string VectorFunctionWriter::add(const std::string& stem, std::string comment, const std::string& definition) {
  if (const auto same = std::ranges::find(written_, definition, &Written::definition); same != written_.end())
    return same->name;
  const int64_t namesakes = std::ranges::count(written_, stem, &Written::stem);
  const std::string name = namesakes == 0 ? stem + "Vf" : fmt::format("{}Vf{}", stem, namesakes + 1);
  return written_.emplace_back(Written{stem, name, std::move(comment), definition}).name;
}

std::string VectorFunctionWriter::text() const {
  std::string text;
  for (const auto& [stem, name, comment, definition] : written_)
    text += fmt::format("{}__simd_vf__ inline void {}{}\n", comment, name, definition);
  return text;
}

}  // namespace tilefold::ascend
