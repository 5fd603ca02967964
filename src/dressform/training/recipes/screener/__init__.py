"""The screener recipe."""
