"""Image input and output, crops, morphology and matting."""
