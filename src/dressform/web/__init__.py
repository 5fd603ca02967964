"""The HTTP API and the browser pages."""
