"""The order of the stages. Methods never import each other: they are joined here."""
