"""The part of Sparkplug B's wire format that agents read."""
