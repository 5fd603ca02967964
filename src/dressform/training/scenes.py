"""The file format of the parser's training examples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dressform.arrays import Array

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Example:
    """(H, W, 3) uint8 RGB, (H, W) `FineLabel` values, and (18, 3) x, y, confidence, all zero for a garment image."""

    image: Array
    labels: Array
    pose: Array

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, version=FORMAT_VERSION, image=self.image, labels=self.labels, pose=self.pose)

    @classmethod
    def load(cls, path: Path) -> Example:
        with np.load(path) as stored:
            return cls(stored["image"], stored["labels"], stored["pose"])
