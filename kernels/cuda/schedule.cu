#include "kernels/cuda/schedule.cuh"

#include <algorithm>
#include <string>
#include <utility>

#include "kernels/cuda/sort.h"

namespace latens::kernels::gpu {
namespace {

// The workspace has this many shares: one for partial sums, and the others for a wave each.
constexpr std::size_t kShares = 8;

std::vector<int> sort_longest_first(const Stream& stream, CorpusView corpus) {
  if (corpus.sequences() > kMostRows) {
    throw Error("a GPU takes at most " + std::to_string(kMostRows) +
                " sequences at once, but this corpus has " + std::to_string(corpus.sequences()) +
                "; give a smaller --memory, or use the CPU");
  }
  // No pass covers the sequences that are longer still.
  std::vector<int> keys(corpus.sequences());
  for (std::size_t i = 0; i < keys.size(); ++i)
    keys[i] = static_cast<int>(kMostRows - std::min(corpus.length(i), kMostRows));
  return sort_with_origins(stream, Buffer<int>(stream, keys)).download();
}

}  // namespace

DeviceBatch::DeviceBatch(std::shared_ptr<Schedule> schedule, CorpusView corpus)
    : schedule_(std::move(schedule)),
      corpus_(corpus),
      longest_first_(sort_longest_first(schedule_->stream(), corpus)) {
  schedule_->batches_.insert(this);
}

DeviceBatch::~DeviceBatch() { schedule_->batches_.erase(this); }

std::span<const int> DeviceBatch::covered(const Pass& pass) const {
  const auto longer_than = [&](std::size_t length) {
    return std::ranges::partition_point(longest_first_, [&](int i) { return corpus_.length(i) > length; });
  };
  const auto first = longer_than(pass.longest);
  return {first, std::max(first, longer_than(std::max<std::size_t>(pass.shortest, 1) - 1))};
}

std::vector<PlannedWave>& DeviceBatch::waves(const Pass& pass, const Footprint& footprint) const {
  const std::span<const int> sequences = covered(pass);
  const std::tuple key{sequences.data(), sequences.size(), footprint.per_row, footprint.per_lane};
  if (!waves_.contains(key)) waves_.emplace(key, cut(sequences, footprint));
  return waves_.at(key);
}

std::vector<PlannedWave> DeviceBatch::cut(std::span<const int> sequences, const Footprint& footprint) const {
  std::vector<PlannedWave> waves;
  while (!sequences.empty()) {
    std::size_t lanes = 0;
    std::size_t bytes = 0;
    for (std::size_t rows = 0; lanes < sequences.size(); ++lanes) {
      rows += corpus_.length(sequences[lanes]);
      const std::size_t more = rows * footprint.per_row + (lanes + 1) * footprint.per_lane;
      if (lanes > 0 && (rows > kMostRows || more > schedule_->limits_.wave_bytes)) break;
      bytes = more;
    }
    waves.push_back({sequences.first(lanes), bytes, nullptr});
    sequences = sequences.subspan(lanes);
  }
  return waves;
}

Schedule::Schedule(const Card& card, const Resources& resources)
    : stream_(card, resources.threads),
      workspace_(resources.workspace > 0 ? resources.workspace : card.memory / 4) {
  const std::size_t share = std::max<std::size_t>(workspace_ / kShares, 1);
  // Half of what is free is left for the model, the corpus and other programs.
  apply({.wave_bytes = share,
         .at_once = std::clamp<std::size_t>(card.free_bytes() / 2 / share, 1, kShares - 1)});
}

void Schedule::with_retries(const std::function<void()>& attempt) {
  stream_.select();
  for (const Limits at_first = limits_;;) {
    try {
      attempt();
      return;
    } catch (const OutOfMemory&) {
      settle();
      const std::optional<Limits> lower = lower_limits();
      apply(lower.value_or(at_first));
      if (!lower) throw;
    } catch (...) {
      settle();
      throw;
    }
  }
}

// Only the last resort changes the order of sums.
std::optional<Schedule::Limits> Schedule::lower_limits() const {
  Limits lower = limits_;
  if (lower.at_once > 1) {
    lower.at_once /= 2;
  } else if (lower.keeps_waves) {
    lower.keeps_waves = false;
  } else if (lower.wave_bytes > 1) {
    lower.wave_bytes /= 2;
  } else {
    return std::nullopt;
  }
  return lower;
}

void Schedule::apply(const Limits& limits) {
  limits_ = limits;
  // A wave that was kept may belong to a worker that is about to go.
  for (const DeviceBatch* batch : batches_) batch->forget_waves();
  settle();
  workers_.clear();
  stream_.limit_scratch(limits.wave_bytes);
}

// What a failed attempt has queued must not outlast the arrays that it uses.
void Schedule::settle() const noexcept {
  for (const Worker& worker : workers_) cudaStreamSynchronize(worker.stream.handle());
  cudaStreamSynchronize(stream_.handle());
}

Worker& Schedule::worker(std::size_t wave) {
  const std::size_t index = wave % limits_.at_once;
  if (index == workers_.size()) workers_.emplace_back(stream_).stream.limit_scratch(limits_.wave_bytes);
  return workers_[index];
}

std::shared_ptr<const Wave> Schedule::load(const Worker& worker, CorpusView corpus, PlannedWave& wave) const {
  if (wave.kept) return wave.kept;
  auto loaded = std::make_shared<const Wave>(worker.stream, corpus, wave.sequences);
  if (limits_.keeps_waves) wave.kept = loaded;
  return loaded;
}

}  // namespace latens::kernels::gpu
