// The small kernels that judge a wave's results and hand them on.
#pragma once

#include "kernels/cuda/recursion.cuh"
#include "kernels/cuda/sums.cuh"
#include "kernels/cuda/team.cuh"

namespace latens::kernels::gpu {

struct Tally {
  double sum;        // Of the finite totals...
  double magnitude;  // ...and of their absolute values.
  bool all_finite;
};

inline Tally tally(const Stream& stream, const Buffer<double>& totals) {
  const double* values = totals.data();
  const std::size_t count = totals.size();
  const auto sums = Buffer<double>::zeros(stream, 3);
  add_sums(stream, count, 3, sums.data(), [=] __device__(int entry, std::size_t first, std::size_t step) {
    double finite = 0;
    double others = 0;
    for (std::size_t i = first; i < count; i += step) {
      if (std::isfinite(values[i])) {
        finite += entry == 0 ? values[i] : std::abs(values[i]);
      } else {
        ++others;
      }
    }
    return entry < 2 ? finite : others;
  });
  const std::vector<double> all = sums.download();
  return {all[0], all[1], all[2] == 0};
}

// scores = the job's totals where its margins vouch for them, and refusals elsewhere.
template <class Real>
void accept_by_margin(const Stream& stream, const Job<Real>& job, double* scores) {
  for_each(stream, job.wave.lanes, [=] __device__(std::size_t lane) {
    const bool accepted =
        Guard<Real>::accepts_margin(job.margins[lane], job.wave.lengths[lane], job.model.states);
    scores[lane] = accepted ? job.totals[lane] : kRefused;
  });
}

// Sets the scores whose `lower` bounds are near enough to the job's totals, which are upper bounds.
template <class Real>
void accept_by_bounds(const Stream& stream, const Job<Real>& job, const double* lower, double* scores) {
  for_each(stream, job.wave.lanes, [=] __device__(std::size_t lane) {
    if (Guard<Real>::accepts_bounds(lower[lane], job.totals[lane], job.wave.lengths[lane])) {
      scores[lane] = lower[lane];
    }
  });
}

// Adds what was taken off a density's rows to the totals, or refuses them.
template <class Real>
void restore_shifts(const Stream& stream, const Job<Real>& job, const double* log_factors) {
  for_each(stream, job.wave.lanes, [=] __device__(std::size_t lane) {
    const double score = job.totals[lane] + log_factors[lane];
    const bool accepted =
        Guard<Real>::accepts_shift(job.totals[lane], score, job.wave.lengths[lane], job.model.states);
    job.totals[lane] = accepted ? score : kRefused;
  });
}

// Makes the rows of refused and impossible sequences add nothing to any count. The job kept this many steps.
template <class Rule>
void erase_left_out(const Stream& stream, const Job<typename Rule::Real>& job, int steps) {
  for_each_cell(stream, job.wave.lanes, job.model.stride, [=] __device__(std::size_t index, int state) {
    const auto lane = static_cast<int>(index);
    if (std::isfinite(job.totals[lane])) return;
    for (int step = 0; step < steps && step < job.wave.lengths[lane]; ++step) {
      if (job.successors) job.at(job.successors, step, lane)[state] = Rule::kZero;
      job.at(job.posteriors, step, lane)[state] = 0;
    }
  });
}

// Writes the posteriors that the past alone implies, by token.
template <class Rule>
void normalise_alphas(const Stream& stream, const Job<typename Rule::Real>& job) {
  const int stride = job.model.stride;
  for_each_team(stream, job.wave.rows, std::min(kWarp, ceil_div(stride, 4)),
                [=] __device__(const Team& team, int row) {
                  const auto* alpha = row_of(job.alphas, row, stride);
                  auto* posterior = row_of(job.posteriors, job.wave.token(row), stride);
                  typename Rule::Real total = 0;
                  for (int j = team.rank(); j < stride; j += team.size())
                    total += Rule::posterior(alpha[j], Rule::kOne);
                  total = team.reduce(total, Add{});
                  for (int j = team.rank(); j < stride; j += team.size())
                    posterior[j] = total > 0 ? Rule::posterior(alpha[j], Rule::kOne) / total : 0;
                });
}

}  // namespace latens::kernels::gpu
