// For a GPU that has run out of memory.
#pragma once

#include <cstddef>

#include "kernels/out_of_memory.h"
#include "latens/matrix_source.h"

namespace latens::svd {

// Returns attempt(parts) for the first of 1, 4, 16, ... at which there is memory enough.
template <class Attempt>
auto in_parts_that_fit(Attempt attempt) {
  constexpr std::size_t kMostParts = 256;  // By then it is something else that does not fit.
  for (std::size_t parts = 1; parts < kMostParts; parts *= 4) {
    try {
      return attempt(parts);
    } catch (const kernels::OutOfMemory&) {  // NOLINT(bugprone-empty-catch): the loop tries again.
    }
  }
  return attempt(kMostParts);
}

// The same matrix, with each batch cut into `parts` batches, or into its rows if those are fewer.
MatrixSource in_smaller_batches(const MatrixSource& source, std::size_t parts);

}  // namespace latens::svd
