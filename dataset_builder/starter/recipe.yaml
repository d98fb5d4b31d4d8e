# The starter benchmark. Each run writes the batch requests that it lacks and stops; answer them and
# run it again. A model does not repeat itself, so this makes a benchmark like the starter, not a copy.
# Once the panel has judged, audit.py draws the audit for the release.
#
#     rankjudge recipe dataset_builder/starter/recipe.yaml

build:
  - <<: &written { generator: "batch:claude", max_candidates: 1, max_repairs: 1, pairs_per_base: 4 }
    docs: documents
    pairs: 490
    out: ../../runs/starter-build/main
  - { <<: *written, docs: long, pairs: 98, rounds: [12, 30], out: ../../runs/starter-build/long }
  - { <<: *written, docs: german, language: German, pairs: 28, out: ../../runs/starter-build/german }
  - { <<: *written, docs: spanish, language: Spanish, pairs: 28, out: ../../runs/starter-build/spanish }
  - { <<: *written, docs: russian, language: Russian, pairs: 28, out: ../../runs/starter-build/russian }
  - { <<: *written, docs: japanese, language: Japanese, pairs: 28, out: ../../runs/starter-build/japanese }
  - { <<: *written, logs: agent.jsonl, pairs_per_base: 2, max_repairs: 2, take: paired, out: ../../runs/starter-build/agent }
accept_shortfall: true # each part plans more pairs than it needs

judge:
  roster: roster.yaml
  out: ../../runs/starter-build/panel

release:
  version: 2.0.0
  out: ../../rankjudge/starter
  overwrite: true
  language: English
  criterion: joint # the checkers only pass or fail, and stand beside the board
  trim: 0 # the audit rereads the hardest pairs instead
  labels: audit.csv
  title: rankjudge starter
  license: mit
  description: >-
    Conversations about machine-learning papers (ml), clinical studies (med) and annual reports (fin),
    short and long and in five languages, and tool-using conversations under a written policy (agent).
    All of it is fictional. A model wrote it for this benchmark, so no judge can know it from training,
    and none of its drugs, methods, companies, people or figures is real.
  provenance:
    - "Documents, policies and logs: fictional, written by Claude (Anthropic) for this project, under the MIT licence."
    - >-
      batch:claude is Claude, answering request files, many requests to a context. Its version, sampling
      settings, tokens and cost were not recorded, and it was told to reason briefly. The two sides of a
      pair, their verification, each judging set-up and the audit had separate contexts. No verifier or
      judge saw a label, or two pairs from one base; it did see other pairs about the same document,
      which can help a judge that is shown less of it.
    - >-
      SmolLM2-135M-Instruct and -360M-Instruct, by Hugging Face, and cross-encoder/nli-MiniLM2-L6-H768
      ran on a CPU. The figure check and the NLI checker are in dataset_builder/starter.
  limits:
    - >-
      One model wrote the documents, generated and verified the pairs, audited them, and is the panel's
      only strong judge. A pair was kept only if that model, as a blind verifier, found its flaw, so
      its score as a judge is flattered. No pair was picked or dropped by a judge's result, except
      through the audit.
    - >-
      The judges between that model and chance are that same model with less to read. The bands
      therefore tell how much of the document a pair needs, more than how subtle its flaw is. The
      pointwise set-up without the document was added once the others' results were known.
    - >-
      A reader who holds both the original document and an edited one can usually tell which is which
      (42 of 44 here), so keep dataset_builder/starter from a judge.
    - >-
      The slow judges ran on fixed samples, drawn evenly over domains and failure types. Compare them
      by Elo, not by accuracy; the SmolLM2 samples are too small to show more than a rough level.
    - The NLI model and the SmolLM2 models were trained on English, and were asked in every language.
