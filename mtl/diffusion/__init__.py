"""The passes of the default re-ranking, which docs/recipe.md explains."""
