# The set-up of the RankJudge paper: three domains, 400 candidates each, and its 21 judges.
# It needs OPENROUTER_API_KEY and makes up to 7,200 calls to build and 21 a pair to judge:
#
#     rankjudge recipe dataset_builder/paper.yaml --dry-run
#     rankjudge recipe dataset_builder/paper.yaml --max-cost 100

build:
  docs: [ml, med, fin]
  generator: {model: openrouter:openai/gpt-5.5, max_tokens: 32768}
  planting: paper
  pairs: 1200
  max_candidates: 1 # as in the paper, a rejected candidate is neither replaced
  max_repairs: 0 # nor repaired
  out: ../runs/paper
accept_shortfall: true

judge:
  roster: paper_roster.yaml

release:
  version: 1.0.0
  out: ../runs/paper-release
  title: RankJudge on papers, abstracts and filings
  description: >-
    Conversations about machine-learning papers, biomedical abstracts and annual reports, built with
    the RankJudge paper's corpora, generator and judges. The prompts are rankjudge's own, so these
    are not the paper's pairs.
  provenance:
    - "ml: RPC-Bench (github.com/zai-org/RPC-Bench). Its repository is under Apache-2.0; the papers keep their own terms."
    - "med: PubMedQA by Jin et al. (qiaojin/PubMedQA, pqa_labeled), under MIT."
    - "fin: 10-K filings with the US SEC, as collected in jlohding/sp500-edgar-10k; see that dataset for its terms."
  limits:
    - The documents are public, so judges may know them from training.
    - Rejected candidates are not replaced, so failure types that are hard to plant are under-represented.
