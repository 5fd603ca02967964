"""The recipe for the default model's garment encoder and warp network."""
