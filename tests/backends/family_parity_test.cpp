// Every family of rows, with and without structure, against the reference.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

#include "host/hmm/runner.h"
#include "tests/backends/parity.h"

namespace latens::testing {
namespace {

using hmm::Family;
using hmm::Model;

using FamilyParity = ParityTest;
LATENS_ON_EVERY_BACKEND(FamilyParity);

TEST_P(FamilyParity, AwkwardSizes) {
  RandomProblems random(1);
  for (const RowFamily& family : kRowFamilies) {
    for (const auto& [states, features] : {std::pair(1, 2), {3, 1}, {8, 5}, {13, 11}, {35, 3}}) {
      if (is_executor() && states > 3 && (states == 35) != (family.mixtures == 3)) continue;
      SCOPED_TRACE(fmt::format("{}, {} states, {} features", family.name, states, features));
      const Model model = random.model(Topology::dense, states, family, features);
      const bool small = is_executor() || states > 3;
      auto lengths = random.lengths(small ? 3 : 52, 0, 7);
      if (!small) lengths.push_back(140);
      expect_fast_agreement(model, random.rows(lengths, model));
    }
  }
}

TEST_P(FamilyParity, MissingValuesLabelsAndEnds) {
  RandomProblems random(2);
  for (const RowFamily& family : kRowFamilies) {
    for (const Topology topology : {Topology::dense, Topology::sparse}) {
      SCOPED_TRACE(family.name);
      Model model = random.model(topology, random.between(2, 6), family, 3);
      Corpus corpus = random.rows(random.lengths(is_executor() ? 2 : 10, 1, 12), model, 0.3);
      if (topology == Topology::sparse || family.mixtures > 1) random.add_structure(model, corpus);
      expect_agreement(model, corpus, allowed_in_ordinary_posterior());
    }
  }
}

TEST_P(FamilyParity, CategoricalWithStructure) {
  RandomProblems random(3);
  Model model = random.model(Topology::dense, 5, 4);
  Corpus corpus = random.corpus(random.lengths(10, 0, 12), 4);
  random.add_structure(model, corpus);
  expect_fast_agreement(model, corpus);

  const auto got = hmm::train(model, corpus.view(), {.iterations = 3}, options());
  const auto wanted =
      hmm::train(model, corpus.view(), {.iterations = 3}, {.device = {Device::Kind::reference}});
  EXPECT_TRUE(all_near(got.model.end, wanted.model.end, allowed_in_ordinary_posterior()));
  EXPECT_TRUE(all_near(got.model.emissions.values(), wanted.model.emissions.values(),
                       allowed_in_ordinary_posterior()));
}

// Enough tokens for each thread to find its own labels, ends and missing values.
TEST_P(FamilyParity, ThreadsAgreeOnWhatIsSpecial) {
  if (!is_single() || is_executor() || GetParam().name.starts_with("cpu_portable"))
    GTEST_SKIP() << "once is enough";
  RandomProblems random(9);
  for (const bool categorical : {true, false}) {
    Model model = categorical ? random.model(Topology::dense, 2, 50)
                              : random.model(Topology::dense, 2, kRowFamilies[2], 2);
    const auto lengths = random.lengths(1500, 0, 100);
    Corpus corpus = categorical ? random.corpus(lengths, 50) : random.rows(lengths, model, 0.01);
    random.add_structure(model, corpus);
    const auto with = [&](unsigned threads) {
      ComputeOptions chosen = options();
      chosen.threads = threads;
      return hmm::Inference(model, chosen).score(corpus.view());
    };
    EXPECT_TRUE(all_near(with(3), with(1), 1e-4));
  }
}

TEST_P(FamilyParity, FarFromZero) {
  RandomProblems random(4);
  for (const RowFamily& family : kRowFamilies) {
    if (family.family == Family::bernoulli) continue;
    SCOPED_TRACE(family.name);
    Model model = random.model(Topology::dense, 3, family, 2);
    Corpus corpus = random.rows({6, 9}, model);
    // Counts spread as the square root of their size.
    const bool counts = family.family == Family::poisson || family.family == Family::multinomial;
    const auto move = [&](double value) { return counts ? 1e8 + 1e4 * value : 1e9 + value; };
    std::ranges::transform(corpus.values, corpus.values.begin(), move);
    std::ranges::transform(model.emissions.values(), model.emissions.values().begin(), move);
    for (std::size_t state = 0; state < 3 && family.family == Family::multinomial; ++state) {
      model.emissions(state, 0) /= model.emissions(state, 0) + model.emissions(state, 1);
      model.emissions(state, 1) = 1 - model.emissions(state, 0);
    }
    expect_agreement(model, corpus, allowed_in_ordinary_posterior());
  }
}

TEST_P(FamilyParity, FarFromTheModel) {
  RandomProblems random(5);
  for (const RowFamily& family : kRowFamilies) {
    for (const Topology topology : kTopologies) {
      if (is_executor() && topology != Topology::left_to_right) continue;
      SCOPED_TRACE(family.name);
      Model model = random.model(topology, 4, family, 2);
      Corpus corpus = random.rows(random.lengths(is_executor() ? 2 : 6, 1, 20), model);
      if (family.family == Family::bernoulli) {
        model.emissions = {{0, 0.5}, {1e-200, 1}, {1 - 1e-15, 1e-30}, {0.5, 0.5}};
      } else {
        for (double& value : corpus.values) value *= random.between(0, 3) == 0 ? 30 : 1;
      }
      if (family.family == Family::poisson) model.emissions(0, 0) = 0;
      if (family.family == Family::supplied) corpus.values[1] = -HUGE_VAL;
      expect_agreement(model, corpus, allowed_in_hard_posterior());
    }
  }
}

// Where float32 densities are tempting and wrong: scores near zero that are sums of large terms, outliers
// between two states, and means far apart. Sequences of one token leave errors nothing to average over.
TEST_P(FamilyParity, DiagonalGaussiansAtAnyScale) {
  RandomProblems random(8);
  std::mt19937_64 noise(8);
  std::normal_distribution<double> normal;
  for (int round = 0; round < (is_executor() ? 2 : 36); ++round) {
    const std::size_t features = std::array{1, 6, 24}[round % 3];
    const double deviation = std::array{1e-3, 0.24, 50.0}[round / 3 % 3];
    const double separation = std::array{0.1, 1.0, 10.0, 1e3}[round / 9];
    SCOPED_TRACE(fmt::format("round {}", round));
    Model model = random.model(Topology::dense, random.between(2, 20), kRowFamilies[1], features);
    for (double& mean : model.emissions.values()) mean = deviation * (300 + separation * normal(noise));
    for (double& variance : model.covariances.values())
      variance = deviation * deviation * (1 + normal(noise) / 50);
    // At this many deviations in each feature, a log-density is about 0.
    const double break_even = std::sqrt(std::abs(std::log(2 * std::numbers::pi * deviation * deviation)));
    for (const double spread : {1.0, break_even, 40.0}) {
      Corpus corpus = random.rows({1, 1, 1, 1, 2, is_executor() ? 3U : 70U}, model);
      for (std::size_t i = 0; i < corpus.values.size(); ++i) {
        corpus.values[i] =
            model.emissions(i / features / 5 % model.states(), i % features) +
            deviation * spread * (spread == 1 ? normal(noise) : std::copysign(1, normal(noise)));
      }
      expect_agreement(model, corpus,
                       spread == 1 ? allowed_in_ordinary_posterior() : allowed_in_hard_posterior());
    }
  }
}

// The chain forces a state whose log-density is far below the other's.
TEST_P(FamilyParity, AScoreThatIsTheDifferenceOfLargeTerms) {
  Model model{.start = {0, 1}, .transitions = {{0.5, 0.5}, {0, 1}}, .family = Family::supplied};
  Corpus corpus{.features = 2};
  for (const double other : {33.0000018, 40.0000019, 1e4 + 1e-4, 1e35})
    corpus.add_rows(std::array{other, 0.0, other, 0.0});
  corpus.add_rows(std::array{0.0, -1e35});
  corpus.add_rows(std::array{-1e20, -2e20});
  expect_agreement(model, corpus, allowed_in_hard_posterior());
}

TEST_P(FamilyParity, LongAndShortSequencesInLittleMemory) {
  RandomProblems random(6);
  const Model model = random.model(Topology::dense, 2, kRowFamilies[1], 2);
  ComputeOptions little = options();
  little.memory = 4096;
  expect_fast_agreement(
      model, random.rows({9, hmm::kLongestSmoothedInSingle + 1, is_executor() ? 70U : 700U, 1}, model, 0.05),
      little);
}

TEST_P(FamilyParity, ValuesComeInEitherType) {
  RandomProblems random(7);
  const Model model = random.model(Topology::dense, 3, kRowFamilies[1], 3);
  Corpus corpus = random.rows({5, 8}, model, 0.1);
  const std::vector<float> narrow(corpus.values.begin(), corpus.values.end());
  std::ranges::copy(narrow, corpus.values.begin());
  CorpusView view = corpus.view();
  view.values = std::span(narrow);
  const Answers got = answer(model, view, options());
  const Answers wanted = answer(model, corpus.view(), options());
  EXPECT_TRUE(all_near(got.posteriors, wanted.posteriors, allowed_in_ordinary_posterior()));
  EXPECT_TRUE(
      all_near(got.counts.components.spreads.values(), wanted.counts.components.spreads.values(), 1e-4));
}

}  // namespace
}  // namespace latens::testing
