"""`brnn bench`: timings beside other runtimes, and of the runtime's own operations."""
