"""Generated rooms, rendering and sensor noise."""
