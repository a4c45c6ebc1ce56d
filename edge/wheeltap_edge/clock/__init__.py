"""An asset's time: readings in, ordered rows out."""
