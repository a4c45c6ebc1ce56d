"""Who may call the server, and the record of what they did."""
