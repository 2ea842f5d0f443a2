"""What the database holds, for people: DataFrames, and text for a terminal."""
