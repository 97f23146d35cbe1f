// The HMM operations on one wave, in the arithmetic of one rule. This file picks the strategy.
#pragma once

#include <optional>

#include "kernels/cuda/counts.cuh"
#include "kernels/cuda/densities.cuh"
#include "kernels/cuda/edges.cuh"
#include "kernels/cuda/outcomes.cuh"
#include "kernels/cuda/schedule.cuh"
#include "kernels/cuda/split.h"

namespace latens::kernels::gpu {

// What an engine keeps on its device.
struct Resident {
  DeviceModel model;
  std::optional<DeviceDensity> density = {};
  std::optional<bool> splits_accurately = {};  // Once it has been tried.
};

// An object serves one operation. Its start_ method queues the passes and leaves them running, and its
// finish_ method takes the results. Only the latter may add to the counts, which all waves share.
template <class Rule>
class WaveWork {
 public:
  using Real = Rule::Real;

  WaveWork(Worker& worker, std::shared_ptr<const Wave> wave, Resident& resident, const Pass& pass)
      : stream_(&worker.stream),
        blas_(&worker.blas),
        resident_(&resident),
        model_(&resident.model),
        wave_(std::move(wave)),
        is_piece_(pass.edges != nullptr),
        totals_(per_lane()),
        edges_(*stream_, *wave_, model_->layout(), pass.edges),
        job_{.wave = wave_->view(),
             .model = model_->template tables<Real>(Rule::kLogarithmic),
             .totals = totals_.data()} {
    edges_.attach(job_);
    if (!resident.density) return;
    emitted_ = resident.density->template emit<Real>(
        *stream_, wave_->view(), model_->layout().emissions(model_->parameters()), Rule::kLogarithmic);
    job_.wave.symbols = job_.wave.row_numbers;
    job_.model.emissions = emitted_.rows.data();
    job_.model.exponents = nullptr;
  }

  void start_scores() {
    if (Rule::kLogarithmic || is_piece_) return forward_with_margin();
    job_.splits = should_split();
    const auto margins = per_lane();
    lower_bounds_ = per_lane();
    Job<Real> plain = job_;
    plain.totals = lower_bounds_.data();
    plain.margins = margins.data();
    forward(plain);
    accept_by_margin(*stream_, plain, totals_.data());
  }

  void finish_scores(std::span<double> log_likelihoods) {
    if (lower_bounds_.size() > 0 && !tally(*stream_, totals_).all_finite) {
      const auto upper = per_lane();
      Job<Real> floored = job_;
      floored.totals = upper.data();
      floored.floor = Guard<Real>::kFloor;
      forward(floored);
      accept_by_bounds(*stream_, floored, lower_bounds_.data(), totals_.data());
    }
    add_log_factors();
    deliver(log_likelihoods);
  }

  void start_paths() {
    job_.alphas = allocate(alphas_, job_.model.stride);
    allocate(paths_, 1);
    if constexpr (std::is_same_v<Real, double>) {
      forward(job_);
      trace_back(*stream_, job_, job_, paths_.data());
    } else {
      const WaveEdges<MaxPlus<double>> exact_edges(*stream_, *wave_, model_->layout(), edges_.source());
      Job<double> exact{.wave = job_.wave, .model = model_->template tables<double>(true)};
      exact_edges.attach(exact);
      forward(job_);
      trace_back(*stream_, job_, exact, paths_.data());
    }
    add_log_factors();
  }

  void finish_paths(std::span<double> log_probabilities, std::span<std::int32_t> path) {
    deliver(log_probabilities);
    wave_->deliver(*stream_, paths_, 1, path);
  }

  void start_posteriors(bool looks_ahead) {
    job_.posteriors = allocate(posteriors_, job_.model.stride);
    job_.posteriors_by_token = true;
    if (looks_ahead) {
      forward_for_backward();
      backward();
    } else {
      job_.alphas = allocate(alphas_, job_.model.stride);
      forward_with_margin();
      add_log_factors();
      normalise_alphas<Rule>(*stream_, job_);
    }
  }

  void finish_posteriors(std::span<double> log_likelihoods, PosteriorRows rows) {
    deliver(log_likelihoods);
    std::visit(
        [&](auto out) {
          if (!out.empty()) wave_->deliver(*stream_, posteriors_, job_.model.states, out);
        },
        rows);
  }

  void start_counts() {
    const int stride = job_.model.stride;
    TileCounts plan =
        Rule::kLogarithmic ? TileCounts() : plan_tile_counts<Real>(stream_->card(), model_->layout());
    if (!plan.fits || resident_->density) plan.symbols = 0;
    posteriors_ = Buffer<Real>(
        *stream_, static_cast<std::size_t>(plan.symbols > 0 ? job_.wave.lanes : job_.wave.rows) * stride);
    job_.posteriors = posteriors_.data();
    forward_for_backward();
    if (plan.fits) {
      sums_ = tiled_backward(*stream_, job_, plan);
    } else {
      job_.successors = allocate(successors_, stride);
      backward();
    }
  }

  void finish_counts(Expectation& expectation) {
    const Layout& layout = model_->layout();
    const bool has_symbol_sums = sums_.emissions.size() > 0;
    deliver_edges();
    const Tally counted = tally(*stream_, totals_);
    expectation.log_likelihood += counted.sum;
    expectation.magnitude += counted.magnitude;
    if (!counted.all_finite) {
      erase_left_out<Rule>(*stream_, job_, has_symbol_sums ? 1 : job_.wave.longest);
      const std::vector<double> values = totals_.download();
      for (std::size_t lane = 0; lane < values.size(); ++lane) {
        if (!std::isfinite(values[lane])) expectation.left_out.push_back(wave_->sequence(lane));
      }
    }
    count_chain<Rule>(*stream_, *blas_, *model_, job_, sums_);
    double* emissions = layout.emissions(model_->counts());
    if (has_symbol_sums) {
      const int entries = layout.symbols * layout.stride;
      add_slices(*stream_, sums_.emissions.data(), sums_.emissions.size() / entries, entries, emissions);
    } else if (layout.symbols > 0) {
      count_symbols(*stream_, layout, *wave_, job_.posteriors, emissions);
    }
    if (!resident_->density) return;
    resident_->density->count(*stream_, wave_->view(), job_.posteriors,
                              Rule::kLogarithmic ? nullptr : emitted_.rows.data());
  }

 private:
  Buffer<double> per_lane() const { return {*stream_, static_cast<std::size_t>(wave_->view().lanes)}; }

  template <class T>
  T* allocate(Buffer<T>& rows, std::size_t width) const {
    rows = Buffer<T>(*stream_, job_.wave.rows * width);
    return rows.data();
  }

  // Not for pieces, whose ends must match more closely than the bias allows.
  bool should_split() const {
    const int stride = job_.model.stride;
    if (!std::is_same_v<Rule, SumProduct<float>> || is_piece_ || model_->is_sparse() ||
        stride <= kMostTiledStates || job_.wave.lanes < kFewestSplitRows || !splitting_pays(*stream_, stride))
      return false;
    std::optional<bool>& accurate = resident_->splits_accurately;
    if (!accurate) accurate = splits_accurately(*stream_, *blas_);
    return *accurate;
  }

  void add_log_factors() const {
    if (resident_->density) restore_shifts(*stream_, job_, emitted_.log_factors.data());
  }

  void deliver_edges() const {
    edges_.deliver_last_alphas();
    if (job_.scales) edges_.deliver_first_ws();
  }

  void deliver(std::span<double> totals) const {
    deliver_edges();
    wave_->deliver_totals(totals_, totals);
  }

  void forward(const Job<Real>& job) {
    if constexpr (std::is_same_v<Rule, LogSumExp>) {
      exact_forward(*stream_, job, model_->incoming_arcs());
    } else if (tiles_fit<Real>(stream_->card(), job.model.stride)) {
      tiled_forward<Rule>(*stream_, job);
    } else {
      stepwise_forward<Rule>(*stream_, *blas_, *wave_, job,
                             model_->is_sparse() ? std::optional(model_->incoming_arcs()) : std::nullopt);
    }
  }

  void backward() {
    if constexpr (std::is_same_v<Rule, LogSumExp>) {
      exact_backward(*stream_, job_, model_->outgoing_arcs());
    } else if (tiles_fit<Real>(stream_->card(), job_.model.stride)) {
      tiled_backward(*stream_, job_);
    } else {
      stepwise_backward(*stream_, *blas_, *wave_, job_,
                        model_->is_sparse() ? std::optional(model_->outgoing_arcs()) : std::nullopt);
    }
  }

  // A fast form refuses the sequences that have none.
  void forward_with_margin() {
    const auto margins = per_lane();
    Job<Real> job = job_;
    if constexpr (!Rule::kLogarithmic) job.margins = margins.data();
    forward(job);
    if constexpr (!Rule::kLogarithmic) accept_by_margin(*stream_, job, job.totals);
  }

  void forward_for_backward() {
    job_.alphas = allocate(alphas_, job_.model.stride);
    job_.scales = allocate(scales_, 1);
    job_.splits = splits_smoothly(job_.model.stride, job_.wave.longest) && should_split();
    is_piece_ ? forward_with_margin() : forward(job_);
    add_log_factors();
  }

  const Stream* stream_;
  Blas* blas_;
  Resident* resident_;
  DeviceModel* model_;
  std::shared_ptr<const Wave> wave_;
  bool is_piece_;
  Buffer<double> totals_;
  EmissionRows<Real> emitted_;  // Empty without a density.
  WaveEdges<Rule> edges_;
  Job<Real> job_;

  // What the job points to, as far as the operation needs it.
  Buffer<double> lower_bounds_;
  Buffer<Real> alphas_;
  Buffer<Real> scales_;
  Buffer<Real> posteriors_;
  Buffer<Real> successors_;
  Buffer<std::int32_t> paths_;
  TileSums sums_;
};

}  // namespace latens::kernels::gpu
