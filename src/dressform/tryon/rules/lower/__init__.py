"""Trousers, skirts, and the skirts of dresses and coats. Geometry places them, row by row."""
