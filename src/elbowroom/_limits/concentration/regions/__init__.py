"""What a region is, and what it certifies."""
