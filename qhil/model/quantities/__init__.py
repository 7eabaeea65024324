"""Units, expressions, and exact values that may vary over a sweep."""
