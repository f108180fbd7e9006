"""A greedy search for persons and topics. Gibbs and SVI both start from it, each with its own seed."""
