"""Compiled building blocks: structs, lanes, windows and queries. Nothing else is imported here."""
