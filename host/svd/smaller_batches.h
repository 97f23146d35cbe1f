#pragma once

#include <cstddef>

#include "latens/matrix_source.h"

namespace latens::svd {

// The same matrix, with each batch cut into `parts` batches, or into its rows if those are fewer.
MatrixSource in_smaller_batches(const MatrixSource& source, std::size_t parts);

}  // namespace latens::svd
