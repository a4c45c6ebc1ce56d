"""What an agent keeps on disk, so that a kill or an outage loses nothing."""
