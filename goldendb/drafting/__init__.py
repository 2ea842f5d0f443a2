"""Drafts case files: a guess from the source, which launches then correct. docs/init.md has the rules."""
