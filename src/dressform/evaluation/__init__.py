"""Quality evaluation: scoring protocols, the papers' experiments and user studies."""
