"""Convert a photo to a `ParsedPerson` or a `SegmentedGarment`."""
