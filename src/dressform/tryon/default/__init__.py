"""The default try-on model: part warps, layout and shading."""
