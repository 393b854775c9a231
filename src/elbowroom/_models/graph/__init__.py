"""Neural networks from any framework, read into one small graph for proofs."""
