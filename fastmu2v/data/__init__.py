"""In-memory types: the data set, its arrays and its preparation schema."""
