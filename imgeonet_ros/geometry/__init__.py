"""Frames, cameras, oriented boxes, gravity and the floor. Metres and radians; world z is up."""
