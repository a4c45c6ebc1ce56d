"""`wheeltap demo`: the whole product at work on a simulated plant."""
