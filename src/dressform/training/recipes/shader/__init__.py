"""The recipe for the default model's shading network."""
