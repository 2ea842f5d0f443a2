"""Plain, frozen data. Field names are part of the stored format: add fields with defaults, never rename."""
