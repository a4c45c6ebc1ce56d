"""The `wheeltap-edge` command, and what the `wheeltap` command shares with it."""
