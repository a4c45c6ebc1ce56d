"""Training, the fleet server and the `wheeltap` command."""
