#pragma once

#include <cstddef>

namespace latens::io {

// How many bytes or values a reader takes at a time. A fuzzer's inputs are short, so its build takes few
// enough for them to cross from one chunk to the next.
consteval std::size_t chunk_size([[maybe_unused]] std::size_t usual) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return 32;
#else
  return usual;
#endif
}

}  // namespace latens::io
