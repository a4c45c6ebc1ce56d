"""Training on cycles and waveforms: fitting the stage that turns blocks into rows of features."""
