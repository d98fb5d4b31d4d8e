# The whole probe in minutes on a laptop. It shows the procedure; it is too small to settle much.
model: HuggingFaceTB/SmolLM2-135M-Instruct
device: cpu
context: false # the document is left out of the prompt, to save time
max_length: 1536 # and so are long conversations

pairs_per_band: 12
holdout: 0.25
max_evaluation: 21

learning_rate: 1.0e-3
epochs: 1
batch_size: 1

compile: false
save_steps: 4
