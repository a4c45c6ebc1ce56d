"""What the console's charts and the score report's have in common."""
