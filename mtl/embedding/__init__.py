"""The embedding paper (Marcos Alvarez et al. 2013): side vectors, scatters, the projection."""
