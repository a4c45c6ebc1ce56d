"""Finding out what a broker carries, and proposing assets for it."""
