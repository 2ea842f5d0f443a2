"""Pure functions that judge bytes and samples."""
