"""The converter, the validator and the commands. They need the `tools` extra, and are installed as brnn_rt.tools."""
