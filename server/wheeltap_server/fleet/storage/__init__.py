"""The server's database and its backups."""
