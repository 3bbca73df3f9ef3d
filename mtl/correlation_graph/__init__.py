"""The re-ranking paper (Pedronette and Torres 2014): correlations, edges, strongly connected components, W."""
