"""Synthetic training data: adult bodies in procedural garments, posed and rasterised.

`people.generate_person` returns a labelled image, and `pairs.generate_pair` a garment's product and worn views with
their correspondences. Both depend only on their arguments and on the state of the random generator.

Lengths are in metres. In the body frame, x points to the person's left, y down and z to their back, and y is 0 at the
base of the neck. Sides are the person's own.
"""
