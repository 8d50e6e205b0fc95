"""Tables and curves of runs, beside published results."""
