"""The page that `wheeltap score --report` writes."""
