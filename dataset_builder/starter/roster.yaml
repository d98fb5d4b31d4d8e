# A `limit` is a fixed sample, with twins together. A smaller one lies inside a larger one.
- batch:claude
- { model: "batch:claude", context: false }
- { model: "batch:claude", protocol: pointwise, limit: 210 }
- { model: "batch:claude", protocol: pointwise, context: false, limit: 210 }
- { model: "batch:claude", context_chars: 1000, limit: 210 }
- { model: "batch:claude", context_chars: 2000, analysis: false, limit: 210 }

- name: figure check (rule)
  model: python:figures.py:figures
  answers: pass_fail
  version: "1"
- name: NLI groundedness (nli-MiniLM2-L6-H768)
  model: python:groundedness.py:groundedness
  answers: score
  version: "1"
  limit: 54

- { model: "local:HuggingFaceTB/SmolLM2-135M-Instruct", name: SmolLM2-135M-Instruct, analysis: false, limit: 24 }
- { model: "local:HuggingFaceTB/SmolLM2-360M-Instruct", name: SmolLM2-360M-Instruct, analysis: false, limit: 12 }

- baseline:random
- baseline:first
- baseline:longer
