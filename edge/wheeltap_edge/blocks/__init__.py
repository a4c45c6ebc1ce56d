"""Cycles and waveforms. A block of samples becomes one row of features, judged as signals are."""
