// The entry points of the SIMD code. Each runs on the calling thread until its queue is empty, with the best
// instruction set that the processor has.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>
#include <variant>

#include "kernels/cpu/hmm_tables.h"

namespace latens::kernels::cpu {

// Hands out sequences, longest first, to `takers` threads.
class SequenceQueue {
 public:
  SequenceQueue(std::span<const std::size_t> sequences, std::size_t takers)
      : sequences_(sequences), share_(ceil_div(sequences.size(), takers)) {}

  // Up to `most`; but fewer, in multiples of `unit`, if that leaves some for every taker.
  std::span<const std::size_t> take(std::size_t most, std::size_t unit) {
    const std::size_t count = std::min(most, round_up(share_, unit));
    const std::size_t first = std::min(next_.fetch_add(count, std::memory_order_relaxed), sequences_.size());
    return sequences_.subspan(first, std::min(count, sequences_.size() - first));
  }

 private:
  std::span<const std::size_t> sequences_;
  std::size_t share_;
  std::atomic<std::size_t> next_ = 0;
};

// A thread's largest buffers. They outlast the call, because fresh pages can cost more than what is put in
// them.
struct Scratch {
  std::size_t most_bytes = 0;
  LargeArray<std::byte> stack;      // The forward vectors that wait for the backward pass.
  LargeArray<std::byte> densities;  // Their emission rows.

  template <class Real>
  static Real* room(LargeArray<std::byte>& buffer, std::size_t count) {
    buffer.reserve(count * sizeof(Real));
    return reinterpret_cast<Real*>(buffer.data());
  }
};

struct Work {
  CorpusView corpus;
  SequenceQueue* queue = nullptr;
  Scratch* scratch = nullptr;
  std::span<double> scores;  // Per sequence of the corpus: a log-probability or kRefused.
  const Edges* edges = nullptr;
};

// Where one thread adds up expected counts.
struct CountRows {
  double* start = nullptr;          // states
  double* transitions = nullptr;    // states x states
  double* emissions = nullptr;      // symbols x emission_stride
  double* moments = nullptr;        // See MomentRows.
  std::size_t emission_stride = 0;  // At least Tables::width.
};

using SumTables =
    std::variant<const Tables<Scaled<float>>*, const Tables<Scaled<double>>*, const Tables<LogSumExp>*>;
using MaxTables = std::variant<const Tables<MaxPlus<float>>*, const Tables<MaxPlus<double>>*>;

void score_sequences(SumTables tables, const Work& work);
void smooth_sequences(SumTables tables, const Work& work, PosteriorRows rows, bool looks_ahead);
// Counts only the sequences whose score comes out finite.
void count_sequences(SumTables tables, const Work& work, const CountRows& counts);
// In single precision the caller must have set the rounding mode to upward.
void decode_sequences(MaxTables tables, const Work& work, std::span<std::int32_t> path);

}  // namespace latens::kernels::cpu
