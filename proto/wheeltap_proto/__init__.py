"""The contracts between server, agents, model files and MQTT subscribers."""

import os

# gRPC prints notices of its own, for events that the product explains in its log.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
