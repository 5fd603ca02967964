"""The predictor protocol, its implementations, outfits, compositing, the exposure check and confidence."""
