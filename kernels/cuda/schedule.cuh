// How a corpus is cut into waves, and how many of them run at once.
//
// The cut fixes the order of sums, so it depends on the workspace but not on the memory that is free. That
// decides only how many waves are under way, each on a stream of its own, while the host uploads a later one
// or takes an earlier one's results.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/blas.h"
#include "kernels/cuda/wave.cuh"

namespace latens::kernels::gpu {

// Kernels number rows and lanes with ints, and may look a little past the last.
inline constexpr std::size_t kMostRows = 2'000'000'000;

// The scratch memory that a wave needs, in bytes.
struct Footprint {
  std::size_t per_row = 0;
  std::size_t per_lane = 0;
};

struct PlannedWave {
  std::span<const int> sequences;
  std::size_t bytes = 0;
  std::shared_ptr<const Wave> kept;  // For the next iteration.
};

struct Worker {
  explicit Worker(const Stream& main) : stream(main.sibling()), blas(stream) {}

  Stream stream;
  Blas blas;
};

class Schedule;

class DeviceBatch final : public Batch {
 public:
  DeviceBatch(std::shared_ptr<Schedule> schedule, CorpusView corpus);
  DeviceBatch(const DeviceBatch&) = delete;
  DeviceBatch& operator=(const DeviceBatch&) = delete;
  ~DeviceBatch() override;

  CorpusView corpus() const { return corpus_; }
  bool has_any(const Pass& pass) const { return !covered(pass).empty(); }
  // Of the sequences that `pass` covers.
  std::vector<PlannedWave>& waves(const Pass& pass, const Footprint& footprint) const;
  void forget_waves() const { waves_.clear(); }

 private:
  std::span<const int> covered(const Pass& pass) const;
  std::vector<PlannedWave> cut(std::span<const int> sequences, const Footprint& footprint) const;

  std::shared_ptr<Schedule> schedule_;
  CorpusView corpus_;
  std::vector<int> longest_first_;
  mutable std::map<std::tuple<const int*, std::size_t, std::size_t, std::size_t>, std::vector<PlannedWave>>
      waves_;
};

// An engine's streams. It is shared with the engine's batches, which may outlive the engine.
class Schedule {
 public:
  Schedule(const Card& card, const Resources& resources);

  // For the model. Waves do not wait for it.
  const Stream& stream() const { return stream_; }

  std::size_t workspace() const { return workspace_; }

  // Selects the card, and calls `attempt` until it does not run out of memory, with less ambition each time.
  void with_retries(const std::function<void()>& attempt);

  // Makes a Work(worker, wave, arguments...) for each wave, and calls start(work), which must only queue
  // work. Then it calls finish(work) in the same order, and each one's work ends before the next is called.
  template <class Work, class Start, class Finish, class... Arguments>
  void run(CorpusView corpus, std::vector<PlannedWave>& waves, Start start, Finish finish,
           Arguments&... arguments) {
    stream_.wait();
    std::deque<Work> under_way;
    std::size_t bytes = 0;
    for (std::size_t next = 0, oldest = 0; oldest < waves.size();) {
      if (next < waves.size() && (next == oldest || has_room(next - oldest + 1, bytes + waves[next].bytes))) {
        Worker& its = worker(next);
        start(under_way.emplace_back(its, load(its, corpus, waves[next]), arguments...));
        bytes += waves[next++].bytes;
      } else {
        finish(under_way.front());
        worker(oldest).stream.wait();
        under_way.pop_front();
        bytes -= waves[oldest++].bytes;
      }
    }
  }

 private:
  friend DeviceBatch;

  struct Limits {
    std::size_t wave_bytes = 0;
    std::size_t at_once = 1;
    bool keeps_waves = true;
  };

  bool has_room(std::size_t waves, std::size_t bytes) const {
    return waves <= limits_.at_once && bytes <= limits_.at_once * limits_.wave_bytes;
  }
  Worker& worker(std::size_t wave);
  std::shared_ptr<const Wave> load(const Worker& worker, CorpusView corpus, PlannedWave& wave) const;
  void apply(const Limits& limits);
  std::optional<Limits> lower_limits() const;
  void settle() const noexcept;

  Stream stream_;
  std::size_t workspace_;
  std::deque<Worker> workers_;
  std::set<const DeviceBatch*> batches_;
  Limits limits_;
};

}  // namespace latens::kernels::gpu
