"""`brnn tune`: finds the stream with the lowest latency that keeps a model's answers."""
