"""Shape embeddings of people and garments, and nearest-neighbour search over them."""
