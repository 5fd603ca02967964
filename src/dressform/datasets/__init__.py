"""Readers of users' data: directory layouts, tables, pair lists, label maps and pose files."""
