"""Reading images, building an index, and its stored format."""
