"""Which functions ran, and in which link. The graph, the profile and the NaN hunt share this."""
