#include "host/svd/smaller_batches.h"

#include <algorithm>
#include <optional>

namespace latens::svd {
namespace {

MatrixView some_rows(MatrixView matrix, std::size_t first, std::size_t count) {
  if (auto* dense = std::get_if<DenseView>(&matrix)) {
    std::visit([&](auto all) { dense->values = all.subspan(first * dense->columns, count * dense->columns); },
               dense->values);
  } else {
    Integers& offsets = std::get<SparseView>(matrix).offsets;
    std::visit([&](auto all) { offsets = all.subspan(first, count + 1); }, offsets);
  }
  std::visit([&](auto& view) { view.rows = count; }, matrix);
  return matrix;
}

}  // namespace

MatrixSource in_smaller_batches(const MatrixSource& source, std::size_t parts) {
  MatrixSource smaller = source;
  smaller.cuts = {source.cuts.front()};
  std::vector<std::size_t> parents;
  for (std::size_t batch = 0; batch < source.batches(); ++batch) {
    const std::size_t rows = source.cuts[batch + 1] - source.cuts[batch];
    for (std::size_t part = 1, count = std::min(parts, rows); part <= count; ++part) {
      smaller.cuts.push_back(source.cuts[batch] + rows * part / count);
      parents.push_back(batch);
    }
  }
  smaller.batch = [source, parents, cuts = smaller.cuts, held = MatrixRows(),
                   held_index = std::optional<std::size_t>()](std::size_t index) mutable {
    if (held_index != parents[index]) {
      held = {};  // Makes room first.
      held = source.batch(parents[index]);
      held_index = parents[index];
    }
    const std::size_t first = cuts[index] - source.cuts[parents[index]];
    return MatrixRows{some_rows(held.view, first, cuts[index + 1] - cuts[index]), held.owner};
  };
  return smaller;
}

}  // namespace latens::svd
