// A tile: the sequences that advance together, one per row.
#if defined(LATENS_CPU_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LATENS_CPU_TILE_INL_H_
#undef LATENS_CPU_TILE_INL_H_
#else
#define LATENS_CPU_TILE_INL_H_
#endif

#include <algorithm>
#include <array>
#include <span>

#include "kernels/cpu/hmm_kernels.h"
#include "kernels/cpu/layout-inl.h"

HWY_BEFORE_NAMESPACE();
namespace latens::kernels::cpu::HWY_NAMESPACE {

template <class T>
using PerRow = std::array<T, kMostRows>;
// Indexed by Layout::slot().
template <class T>
struct alignas(kCacheLine) PerSlot : std::array<T, kMostSlots> {};

// The sequences are longest first, so at any step the live rows are the first ones. The other rows of a live
// group compute on some valid emissions, and nothing reads their results.
class Tile {
 public:
  // Enough rows for the register tiles of a product, and few enough that their forward vectors stay in the
  // cache. More where a step is short, or where they share the cost of fetching the matrix. Always whole
  // vectors of rows, as a sparse product takes them.
  Tile(const Work& work, std::size_t states, std::size_t group_rows)
      : corpus_(work.corpus),
        queue_(work.queue),
        edges_(work.edges),
        states_(states),
        group_rows_(group_rows),
        capacity_(capacity_for(states)) {}

  // Takes the next sequences from the queue; false if none are left.
  bool refill() {
    sequences_ = queue_->take(capacity_, group_rows_);
    if (sequences_.empty()) return false;
    lengths_.fill(0);
    for (std::size_t row = 0; row < size(); ++row) lengths_[row] = corpus_.length(sequences_[row]);

    live_ = 0;
    return true;
  }

  CorpusView corpus() const { return corpus_; }
  std::size_t capacity() const { return capacity_; }
  std::size_t size() const { return sequences_.size(); }
  std::size_t sequence(std::size_t row) const { return sequences_[row]; }
  std::size_t begin(std::size_t row) const { return corpus_.begin(sequences_[row]); }
  std::size_t length(std::size_t row) const { return lengths_[row]; }
  std::span<const Symbol> tokens(std::size_t row) const { return corpus_.sequence(sequences_[row]); }

  const Edges* edges() const { return edges_; }
  // A row's part of one of the edges.
  template <class T>
  std::span<T> edge(std::span<T> all, std::size_t row) const {
    return all.subspan(sequences_[row] * states_, states_);
  }

  // Moves to step t, which row 0 must have.
  HWY_INLINE void seek(std::size_t t) {
    while (lengths_[live_] > t) ++live_;
    while (lengths_[live_ - 1] <= t) --live_;
    step_ = t;
  }

  std::size_t step() const { return step_; }
  std::size_t live() const { return live_; }

  // Calls visit(row) for the sequences whose last step this is.
  template <class Visit>
  HWY_INLINE void for_each_ending(const Visit& visit) const {
    for (std::size_t row = live_; row > 0 && lengths_[row - 1] == step_ + 1; --row) visit(row - 1);
  }

 private:
  static std::size_t capacity_for(std::size_t states) {
    if (states > 128) return kMostRows;
    if (kLanes<float> < 16) return kMostRows / 2;
    return states <= 48 ? kMostRows : 16;
  }

  CorpusView corpus_;
  SequenceQueue* queue_;
  const Edges* edges_;
  std::size_t states_;
  std::size_t group_rows_;
  std::size_t capacity_;
  std::span<const std::size_t> sequences_;
  std::array<std::size_t, kMostRows + 1> lengths_{};  // Ends in a 0.

  std::size_t live_ = 0;
  std::size_t step_ = 0;
};

}  // namespace latens::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
