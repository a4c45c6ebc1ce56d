"""The edge agent, and the detection code that training and backtests share with it."""

import os

# onnxruntime reports to its makers unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
