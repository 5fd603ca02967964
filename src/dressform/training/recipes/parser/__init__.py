"""The parser recipe."""
