"""Harville, Gordon and Woodfill (2001), sections 2.4 and 3."""
