"""Readings in, model files out. Needs torch, and no Ray, gRPC or SQL."""
