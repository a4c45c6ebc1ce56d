"""Models of records, such as network flows: a VLSTM for named attacks, experts for the rest."""
