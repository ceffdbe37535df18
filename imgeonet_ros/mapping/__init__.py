"""The object map: association, fusion and saving."""
