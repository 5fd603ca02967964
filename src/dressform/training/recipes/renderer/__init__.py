"""The recipe that trains the renderer."""
