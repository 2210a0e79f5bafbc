// The build compiles this file alone, with 32-byte vectors enabled where the architecture has them.

#include "backend/cpu/keys/vector_loops.h"

namespace tilefold::cpu {

template <class Key>
const KeyLoops<Key>& wide_key_loops() {
  return VectorLoops<Key>::kLoops;
}

template const KeyLoops<int32_t>& wide_key_loops();
template const KeyLoops<int64_t>& wide_key_loops();

}  // namespace tilefold::cpu
