// Long sequences cut into pieces, on chains that forget quickly, slowly and never.
#include "host/hmm/pieces.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "host/hmm/device_choice.h"
#include "host/hmm/runner.h"
#include "host/hmm/tables.h"
#include "latens/hmm_sample.h"
#include "tests/backends/parity.h"

namespace latens::testing {
namespace {

using hmm::Model;

class LongSequences : public ParityTest {
 protected:
  // How many of the five operations succeed in pieces. Whole sequences would hide their failure.
  static int successes(const Model& model, const Corpus& corpus, const ComputeOptions& chosen = options()) {
    const kernels::HmmShape shape = hmm::shape_of(model, model.symbols());
    const auto engine = hmm::choose_device(chosen, shape, {}, 0).backend->hmm_engine(shape);
    engine->set_model(hmm::to_tables(model, model.symbols(), 1));
    const CorpusView view = corpus.view();
    const kernels::Form form = hmm::first_form(options());
    std::vector<double> scores(view.sequences());
    std::vector<State> path(view.tokens());
    std::vector<float> rows(view.tokens() * model.states());
    const auto fresh = [&] { return hmm::Pieces(*engine, view); };
    const std::array outcomes{fresh().score(form, scores), fresh().decode(form, scores, path),
                              fresh().posteriors(form, scores, std::span(rows)),
                              fresh().filter(form, scores, std::span(rows)), fresh().expect(form, scores[0])};
    return static_cast<int>(std::ranges::count(outcomes, true));
  }

  static Model two_regimes(double leave, double tilt) {
    return {{0.3, 0.7},
            {{1 - leave, leave}, {leave, 1 - leave}},
            {{0.5 + tilt, 0.5 - tilt}, {0.5 - tilt, 0.5 + tilt}}};
  }
};
LATENS_ON_EVERY_BACKEND(LongSequences);

TEST_P(LongSequences, AChainThatForgetsQuickly) {
  RandomProblems random(1);
  for (const std::size_t states : {2, 5, 13}) {
    SCOPED_TRACE(fmt::format("{} states", states));
    const Model model = random.model(Topology::dense, states, 6);
    const Corpus corpus = random.corpus({2003, 2500}, 6, 3);
    EXPECT_EQ(successes(model, corpus), 5);
    expect_fast_agreement(model, corpus);
  }
}

TEST_P(LongSequences, ManyStates) {
  if (!is_single() || GetParam().name.starts_with("cpu_portable"))
    GTEST_SKIP() << "once per vectorised backend is enough";
  RandomProblems random(2);
  const Model model = random.model(Topology::dense, 129, 6);
  const Corpus corpus = random.corpus({480}, 6);
  const auto engine = hmm::choose_device(options(), {129, 6}, {}, 0).backend->hmm_engine({129, 6});
  engine->set_model(hmm::to_tables(model, 6, 1));
  hmm::Pieces pieces(*engine, corpus.view());
  std::vector<double> scores(1);
  std::vector<double> rows(480 * model.states());
  ASSERT_TRUE(pieces.posteriors(kernels::Form::fast_single, scores, std::span(rows)));
  std::vector<double> wanted(rows.size());
  hmm::Inference reference(model, {.device = {Device::Kind::reference}});
  const double score = reference.posteriors(corpus.view(), wanted)[0];
  EXPECT_TRUE(near(scores[0], score, allowed_in_score(score, 480, 129)));
  EXPECT_TRUE(all_near(rows, wanted, allowed_in_ordinary_posterior()));
}

TEST_P(LongSequences, AChainThatForgetsSlowly) {
  const Model model = two_regimes(0.01, 0.1);
  const Corpus corpus = RandomProblems(3).corpus({40'000}, 2);
  EXPECT_EQ(successes(model, corpus), 5);
  expect_fast_agreement(model, corpus);
}

TEST_P(LongSequences, AChainThatNeverForgets) {
  const Corpus corpus = RandomProblems(4).corpus({2400}, 2);
  for (const double leave : {0.0, 1e-9}) {
    const Model model = two_regimes(leave, 1e-3);
    EXPECT_EQ(successes(model, corpus), 0);
    expect_fast_agreement(model, corpus);
  }
}

// A GPU runs these in segments, and the CPU recomputes within its kernels.
TEST_P(LongSequences, NeitherCutNorHeldWhole) {
  ComputeOptions cramped = options();
  cramped.memory = 100'000;
  RandomProblems random(9);
  Model model = random.model(Topology::left_to_right, 3, 2);
  model.transitions = {{0.999, 0.001, 0}, {0, 0.999, 0.001}, {0, 0, 1}};
  model.emissions = {{0.52, 0.48, 0}, {0.48, 0.52, 0}, {0.5, 0.5, 0}};
  Corpus corpus = random.corpus({7, 2001, 2300}, 2);
  expect_agreement(model, corpus, allowed_in_hard_posterior(), cramped);
  corpus.symbols[7 + 1500] = 2;  // Impossible from the middle of a segment on.
  expect_agreement(model, corpus, allowed_in_hard_posterior(), cramped);

  Model rows = random.model(Topology::dense, 2, kRowFamilies[1], 2);
  rows.transitions = {{1, 0}, {0, 1}};
  expect_agreement(rows, random.rows({2100}, rows, 0.1), allowed_in_hard_posterior(), cramped);
}

TEST_P(LongSequences, RandomTopologiesAmongShortSequences) {
  RandomProblems random(5);
  for (int round = 0; round < (is_executor() ? 1 : 4); ++round) {
    for (const Topology topology : kTopologies) {
      SCOPED_TRACE(fmt::format("round {}, topology {}", round, static_cast<int>(topology)));
      const Model model =
          random.model(topology, random.between(2, 6), 3, round % 2 == 0 ? 3 : 30, round == 2 ? 0.2 : 0);
      expect_agreement(model, random.corpus({5, 0, 2100, 17}, 3, 20), allowed_in_hard_posterior());
    }
  }
}

// In a gap, paths tie, and neighbouring pieces may choose two that no arc joins.
TEST_P(LongSequences, ForbiddenArcsAndGaps) {
  RandomProblems random(7);
  for (int round = 0; round < (is_executor() ? 10 : 60); ++round) {
    Model model = random.model(Topology::dense, 3, 4);
    model.transitions = {{0, 0.9, 0.1}, {0.9, 0, 0.1}, {0.3, 0.3, 0.4}};
    Corpus corpus = random.corpus({2400}, 4);
    std::fill_n(corpus.symbols.data() + random.between(1, 2200), 150, kMissing);
    const double best = hmm::Inference(model, {.device = {Device::Kind::reference}})
                            .decode(corpus.view())
                            .log_probabilities[0];
    ASSERT_TRUE(near(decode(model, corpus).log_probabilities[0], best, allowed_in_score(best, 2400, 3)));
  }
}

// Symbols rule states out, or nearly. That takes true zeros in the margin, then double, and then the exact
// form.
TEST_P(LongSequences, PredictionsOfZeroOrNearly) {
  for (const double tiny : {0.0, 1e-60, 1e-305}) {
    SCOPED_TRACE(tiny);
    const Model model{{1, 0, 0},
                      {{0.5, 0.5, 0}, {0, 0.5, 0.5}, {0.4, 0.3, 0.3}},
                      {{0.9, 0.1, tiny}, {0.2, 0.7, 0.1}, {tiny, 0.5, 0.5}}};
    const Corpus drawn = hmm::sample(model, {.sequences = 1, .length = 8000, .seed = 8});
    const Corpus corpus{drawn.symbols, drawn.offsets};
    EXPECT_EQ(successes(model, corpus), 5);
    expect_agreement(model, corpus, allowed_in_ordinary_posterior());
    if (is_executor()) break;
  }
}

// State 2 is ruled out by 0s for good, or all but: underflow then gives a zero that is no true one.
TEST_P(LongSequences, OnlyTrueZerosStayOutOfTheMargin) {
  if (options().exact || options().device.kind != Device::Kind::cpu)
    GTEST_SKIP() << "no zeros are told apart";
  const Corpus corpus = corpus_of({std::vector<Symbol>(200, 0)});
  // Two slips underflow at once, so that no tiny prediction spoils the margin on the way to zero.
  for (const double slip : {0.0, is_single() ? 1e-20 : 1e-200}) {
    const Model model{
        {0.3, 0.3, 0.4}, {{0.5, 0.5, 0}, {0.5, 0.5, 0}, {0, 0, 1}}, {{1, 0}, {1, 0}, {slip, 1 - slip}}};
    const auto engine = hmm::choose_device(options(), {3, 2}, {}, 0).backend->hmm_engine({3, 2});
    engine->set_model(hmm::to_tables(model, 2, 1));
    std::array<double, 3> last_alpha{};
    std::array<double, 1> score{};
    const kernels::Edges edges{.entries = model.start, .last_alphas = last_alpha};
    engine->score(*engine->pack(corpus.view()), {.form = hmm::first_form(options()), .edges = &edges}, score);
    EXPECT_EQ(std::isnan(score[0]), slip > 0);
  }
}

// State 1 is never left, and cannot emit the last symbol. Probes far from that see only that it is unlikely.
TEST_P(LongSequences, AStateThatOnlyTheEndRulesOut) {
  for (const double share : {0.3, 0.36}) {
    const Model model{
        {1, 0}, {{0.99, 0.01}, {0, 1}}, {{0.45, 0.45, 0.1, 0}, {share, share, 0, 1 - 2 * share}}};
    Corpus corpus = RandomProblems(11).corpus({is_executor() ? 2100U : 12'000U}, 2);
    corpus.symbols.back() = 2;
    expect_agreement(model, corpus, allowed_in_ordinary_posterior());
  }
}

TEST_P(LongSequences, PiecesWhoseScoresCancel) {
  constexpr std::size_t kLength = 2400;
  const Model model{.start = {1, 0}, .transitions = {{1, 0}, {1, 0}}, .family = hmm::Family::supplied};
  for (const double gap : {40.0000019, 1000.00003}) {
    std::vector<double> rows;
    for (std::size_t t = 0; t < kLength; ++t) {
      const double log = t == 777 ? -2000.0 * (kLength - 1) : 2000;
      rows.insert(rows.end(), {log, log + gap});
    }
    expect_agreement(model, rows_of(2, {rows}), allowed_in_ordinary_posterior());
  }
}

TEST_P(LongSequences, RandomZerosInSequencesFromTheModel) {
  RandomProblems random(10);
  for (int round = 0; round < (is_executor() ? 1 : 12); ++round) {
    SCOPED_TRACE(round);
    const Model model = random.model(Topology::sparse, random.between(2, round % 4 == 3 ? 40 : 9), 4,
                                     round % 3 == 0 ? 60 : 2, 0.3);
    const Corpus drawn = hmm::sample(model, {.sequences = 1, .length = 3000, .seed = 1});
    expect_agreement(model, {drawn.symbols, drawn.offsets}, allowed_in_hard_posterior());
  }
}

TEST_P(LongSequences, RowsWithStructure) {
  RandomProblems random(6);
  Model model = random.model(Topology::dense, 3, kRowFamilies[1], 2);
  Corpus corpus = random.rows({2200}, model, 0.1);
  EXPECT_EQ(successes(model, corpus), 5);
  random.add_structure(model, corpus);
  expect_fast_agreement(model, corpus);
}

}  // namespace
}  // namespace latens::testing
