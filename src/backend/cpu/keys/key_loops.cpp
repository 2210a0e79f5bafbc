#include "backend/cpu/keys/key_loops.h"

#include "backend/cpu/keys/vector_loops.h"
#include "backend/cpu/target.h"

namespace tilefold::cpu {

template <class Key>
const KeyLoops<Key>& key_loops() {
  static const bool kIsWide = host_target().vector_bytes >= 32;
  return kIsWide ? wide_key_loops<Key>() : VectorLoops<Key>::kLoops;
}

template const KeyLoops<int32_t>& key_loops();
template const KeyLoops<int64_t>& key_loops();

}  // namespace tilefold::cpu
