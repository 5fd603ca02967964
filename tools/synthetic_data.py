"""Write synthetic people or garment pairs as NNNN.npz files. It needs the `synthetic` extra.

    python tools/synthetic_data.py people OUTPUT_DIRECTORY --count 1200 --textures GARMENT_PHOTO_DIRECTORY

A file depends only on the seed, its index and the textures. Its keys are the fields of `SyntheticPerson` or
`SyntheticPair`. The fields of a pair's views have the prefixes `product_` and `worn_`.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from tqdm import trange

from dressform.training.synthetic.bodies import BodySampler
from dressform.training.synthetic.pairs import generate_pair
from dressform.training.synthetic.people import generate_person


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["people", "pairs"])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--count", type=int, default=1200)
    parser.add_argument("--start", type=int, default=0, help="the first index")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--textures", type=Path, help="a directory tree of JPEG or WebP photos of centred garments")
    arguments = parser.parse_args()
    photos = []
    if arguments.textures:
        photos = sorted(
            path for path in arguments.textures.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".webp")
        )
        if not photos:
            parser.error(f"--textures: no JPEG or WebP file under {arguments.textures}")
    cv2.setNumThreads(1)
    sampler = BodySampler()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for index in trange(arguments.start, arguments.start + arguments.count, disable=None):
        rng = np.random.default_rng([arguments.seed, index])
        if arguments.kind == "people":
            arrays = asdict(generate_person(rng, sampler.sample_body(rng), photos))
        else:
            arrays = asdict(generate_pair(rng, *sampler.sample_body_pair(rng), photos=photos))
            for view in ("product", "worn"):
                arrays |= {f"{view}_{name}": value for name, value in arrays.pop(view).items()}
        np.savez_compressed(arguments.output_directory / f"{index:04d}.npz", **arrays)


if __name__ == "__main__":
    main()
