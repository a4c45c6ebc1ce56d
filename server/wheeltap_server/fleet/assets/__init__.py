"""The assets: their settings, the version that each runs, and their recent rows."""
