"""Hand-written geometry, inpainting and compositing rules of the default model. This subpackage is to be deleted.

The rules correct the warp network's output (hems, necklines, open fronts), warp lower-body garments, for which there
is no network, and paint the skin and background that the source garment covered. Their thresholds are tuned by hand.
A learned warp and a learned renderer are to replace them, so fix a fault in a network rather than add a rule here.

`layer_geometry` and `layer_prediction` are the entry points of `tryon.default.predictor`.
"""
