"""The back ends that are reached over HTTP. Each translates to and from OpenAI's chat format."""
