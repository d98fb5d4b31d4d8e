# The starter benchmark. Each run writes the batch requests that it lacks and stops; answer them and
# run it again. A model does not repeat itself, so this makes a benchmark like the starter, not a copy.
#
#     rankjudge recipe dataset_builder/starter/recipe.yaml

build:
  docs: documents
  generator: batch:claude
  planting: paper
  pairs: 126 # six for each of three domains and seven failure types
  out: ../../runs/starter-build

judge:
  roster: roster.yaml

release:
  version: 1.1.0
  out: ../../rankjudge/starter
  overwrite: true
  trim: 0 # the strong set-ups solve every pair, so the hardest are not suspect
  title: rankjudge starter
  license: mit
  description: >-
    Conversations about machine-learning papers (ml), clinical studies (med) and annual reports (fin).
    All the documents are fictional. A model wrote them for this benchmark, so no judge can know them
    from training, and none of their drugs, methods, companies or figures is real.
  provenance:
    - "Documents: fictional, written by Claude (Anthropic) for this project, under the MIT licence."
    - >-
      batch:claude is Claude, answering request files. Its version, sampling settings, tokens and cost
      were not recorded. The blueprints, each side of a pair, each check and each judging set-up were
      answered in separate contexts, many requests to a context, and judges saw no labels.
      No context that judged without the document saw two pairs about one document.
      It could think before it replied in every set-up, the one without a written analysis included.
    - "SmolLM2-135M-Instruct and -360M-Instruct, by Hugging Face, ran on a CPU in bf16, greedily."
  limits:
    - >-
      One model wrote the documents, generated and verified the pairs, and is the panel's only strong
      judge. It finds nearly every flaw, even without the document, so the starter may not separate
      the strongest judges. How far that is familiarity with its own writing is unknown.
    - >-
      The guidance for planting four of the types was tuned on these documents, by regenerating all
      their pairs until that model no longer scored 100% in every set-up. No pair was picked or
      dropped by its result.
    - >-
      The panel has nobody between that model and chance, so an Elo in the middle of the scale has a
      wide interval. Read accuracy beside it.
