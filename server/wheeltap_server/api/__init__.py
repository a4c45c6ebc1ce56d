"""What can be asked of a server, and the client that asks. Quick to import."""
