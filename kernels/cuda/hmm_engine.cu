// The HMM operations, each as a run over waves. This file picks the rule.
#include "kernels/cuda/hmm_engine.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/wave_work.cuh"

namespace latens::kernels::gpu {
namespace {

template <class Use>
void with_sum_rule(Form form, Use use) {
  switch (form) {
    case Form::fast_single:
      return use(SumProduct<float>{});
    case Form::fast_double:
      return use(SumProduct<double>{});
    case Form::exact:
      return use(LogSumExp{});
  }
}

// Sums as they stood before an attempt to add to them.
class Snapshot {
 public:
  Snapshot(const Stream& stream, const Buffer<double>& sums, bool are_zero)
      : stream_(&stream), sums_(&sums), copy_(Buffer<double>::zeros(stream, are_zero ? 0 : sums.size())) {
    if (!are_zero) add_values(stream, sums, copy_.data());
  }

  void restore() const {
    sums_->clear();
    add_values(*stream_, copy_, sums_->data());
  }

 private:
  const Stream* stream_;
  const Buffer<double>* sums_;
  Buffer<double> copy_;
};

// Each method may be attempted more than once, so it must be right whatever an earlier attempt has done.
class Engine final : public HmmEngine {
 public:
  Engine(const Card& card, const Resources& resources, HmmShape shape)
      : schedule_(std::make_shared<Schedule>(card, resources)),
        shape_(shape),
        resident_{{schedule_->stream(), shape}} {}

  void set_model(HmmTables model) override {
    schedule_->with_retries([&] {
      resident_.model.set(model);
      if (shape_.density != Density::none)
        resident_.density.emplace(schedule_->stream(), shape_, resident_.model.layout().stride,
                                  model.components);
    });
    has_counts_ = false;
  }

  HmmTables model() override {
    schedule_->stream().select();
    HmmTables model = resident_.model.download_parameters();
    if (resident_.density) model.components = resident_.density->components();
    return model;
  }

  std::size_t width() const override {
    constexpr std::size_t kStatesAtOnce = 1 << 18;
    return ceil_div(kStatesAtOnce, std::clamp<std::size_t>(shape_.states, 8, 256));
  }

  std::size_t steps_in_workspace() const override {
    return std::min(schedule_->workspace() / footprint(sizeof(double), {}).per_row, kMostRows - 1);
  }

  std::unique_ptr<Batch> pack(CorpusView corpus) override {
    std::unique_ptr<Batch> batch;
    schedule_->with_retries([&] { batch = std::make_unique<DeviceBatch>(schedule_, corpus); });
    return batch;
  }

  void score(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods) override {
    with_sum_rule(pass.form, [&]<class Rule>(Rule) {
      run<Rule>(
          batch, pass, [](auto& work) { work.start_scores(); },
          [&](auto& work) { work.finish_scores(log_likelihoods); });
    });
  }

  void decode(const Batch& batch, const Pass& pass, std::span<double> log_probabilities,
              std::span<std::int32_t> path) override {
    const auto with = [&]<class Rule>(Rule) {
      run<Rule>(
          batch, pass, [](auto& work) { work.start_paths(); },
          [&](auto& work) { work.finish_paths(log_probabilities, path); });
    };
    // A path is checked against tables in double, which a density does not have.
    pass.form == Form::fast_single && !resident_.density ? with(MaxPlus<float>{}) : with(MaxPlus<double>{});
  }

  void posteriors(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
                  PosteriorRows rows) override {
    smooth(batch, pass, log_likelihoods, rows, true);
  }

  void filter(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods,
              PosteriorRows rows) override {
    smooth(batch, pass, log_likelihoods, rows, false);
  }

  Expectation expect(const Batch& batch, const Pass& pass) override {
    Expectation expectation;
    if (!static_cast<const DeviceBatch&>(batch).has_any(pass)) return expectation;
    const std::vector<Snapshot> before = snapshot_counts();
    bool attempted = false;
    const auto reset = [&] {
      if (!std::exchange(attempted, true)) return;
      expectation = {};
      for (const Snapshot& snapshot : before) snapshot.restore();
    };
    has_counts_ = true;
    with_sum_rule(pass.form, [&]<class Rule>(Rule) {
      run<Rule>(
          batch, pass, [](auto& work) { work.start_counts(); },
          [&](auto& work) { work.finish_counts(expectation); }, reset);
    });
    std::ranges::sort(expectation.left_out);
    return expectation;
  }

  void add_chain_counts(std::span<const double> start, const Matrix& transitions) override {
    schedule_->with_retries([&] { resident_.model.add_chain_counts(start, transitions); });
    has_counts_ = true;
  }

  HmmTables counts() override {
    HmmTables counts;
    schedule_->with_retries([&] { counts = resident_.model.download_counts(); });
    if (resident_.density) counts.components = resident_.density->download_moments();
    return counts;
  }

  void maximize(const Update& update) override {
    schedule_->with_retries([&] { resident_.model.maximize(update); });
    has_counts_ = false;
  }

 private:
  void smooth(const Batch& batch, const Pass& pass, std::span<double> log_likelihoods, PosteriorRows rows,
              bool looks_ahead) {
    with_sum_rule(pass.form, [&]<class Rule>(Rule) {
      this->run<Rule>(
          batch, pass, [&](auto& work) { work.start_posteriors(looks_ahead); },
          [&](auto& work) { work.finish_posteriors(log_likelihoods, rows); });
    });
  }

  std::vector<Snapshot> snapshot_counts() {
    std::vector<Snapshot> snapshots;
    schedule_->with_retries([&] {
      snapshots.clear();
      snapshots.emplace_back(schedule_->stream(), resident_.model.count_buffer(), !has_counts_);
      if (shape_.has_components() && resident_.density)
        snapshots.emplace_back(schedule_->stream(), resident_.density->moments(), !has_counts_);
    });
    return snapshots;
  }

  template <class Rule, class Start, class Finish>
  void run(
      const Batch& batch, const Pass& pass, Start start, Finish finish,
      const std::function<void()>& before_attempt = [] {}) {
    const auto& ours = static_cast<const DeviceBatch&>(batch);
    schedule_->with_retries([&] {
      before_attempt();
      auto& waves = ours.waves(pass, footprint(sizeof(typename Rule::Real), pass));
      schedule_->run<WaveWork<Rule>>(ours.corpus(), waves, start, finish, resident_, pass);
    });
  }

  // That of the E-step, which needs the most. All operations use it, and so share the waves that are kept.
  Footprint footprint(std::size_t value_bytes, const Pass& pass) const {
    constexpr std::size_t kScalarsPerLane = 8 * sizeof(double);
    const std::size_t stride = resident_.model.layout().stride;
    const std::size_t row = stride * value_bytes;
    const std::size_t emission_bytes = resident_.density ? row + resident_.density->bytes_per_row() : 0;
    // A block of at least 32 sequences sums a square of transitions, and perhaps a table of symbols.
    const std::size_t tile_sums =
        stride > kMostTiledStates ? 0 : (stride + kMostPrivateSymbols) * stride * sizeof(double) / 32;
    return {.per_row = 3 * row + value_bytes + emission_bytes,
            .per_lane = (pass.edges ? 10 : 5) * row + tile_sums + kScalarsPerLane};
  }

  std::shared_ptr<Schedule> schedule_;
  HmmShape shape_;
  Resident resident_;
  bool has_counts_ = false;  // Or else they are all zero.
};

}  // namespace

std::unique_ptr<HmmEngine> make_hmm_engine(const Card& card, const Resources& resources, HmmShape shape) {
  return std::make_unique<Engine>(card, resources, shape);
}

HmmShape smallest_alike(HmmShape shape) {
  // At this size every team is a whole block, as for all larger models.
  constexpr std::size_t kManyStates = 2 * kMostTiledStates + 1;
  return {.states = std::min(shape.states, kManyStates),
          .symbols = std::min<std::size_t>(shape.symbols, kMostPrivateSymbols + 1),
          .density = shape.density,
          .features = std::min(shape.features, shape.density == Density::supplied ? kManyStates : 3),
          .mixtures = std::min<std::size_t>(shape.mixtures, 2)};
}

}  // namespace latens::kernels::gpu
