"""The gRPC services, and the code that `make proto` generates from them."""

CHUNK_BYTES = 1 << 20  # well under gRPC's limit of 4 MB a message
