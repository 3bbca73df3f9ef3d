"""The default re-ranking: walks on a graph of correlated neighbourhoods."""
