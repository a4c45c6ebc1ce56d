"""Model versions, and the rows that each new one is checked on."""
