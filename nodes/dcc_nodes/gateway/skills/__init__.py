"""The skills that hosts announce: reading, searching and loading them."""
