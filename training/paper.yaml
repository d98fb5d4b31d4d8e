# The paper's experiment, on one CUDA GPU. Any other recipe takes from here what it leaves out.
model: Qwen/Qwen3.5-4B
device: cuda
context: true # the prompt holds the document
max_length: 8192 # tokens; a longer pair is left out and counted, never cut

pairs_per_band: 100
holdout: 0.2 # the share of pairs held out where no audit decides
max_evaluation: null # a cap on the evaluation pairs
seed: 0

rank: 16
alpha: 32
learning_rate: 1.0e-4 # AdamW, cosine
warmup: 0.1
epochs: 5
batch_size: 4 # pairs to an update over all processes: the paper's 2 x 2

# Beyond the paper.
seeds: 1
match_types: false
corrupt: 0.0 # above 0, a control repeats the easiest band with this share of wrong labels

# These change speed and memory, not what is computed.
memory_gb: null # GiB for each process; null is what the device has free
compile: true # torch.compile, checked against the plain layers on the first example
save_steps: 25
