"""What the server does for each of wheeltap_server.api.operations."""
