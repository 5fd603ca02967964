"""Synthesize training pairs of open outerwear from person photos, by closing the front of the worn garment."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from dressform.arrays import Array
from dressform.errors import DataError, DressformError, format_path
from dressform.evaluation.experiments.runner import ExperimentRunner
from dressform.files import hash_file
from dressform.imaging.crops import Crop, make_coordinate_grid
from dressform.imaging.discovery import find_input_photos
from dressform.imaging.matting import inpaint_smooth
from dressform.imaging.morphology import dilate_mask
from dressform.parsing.image_parser import ImageParser
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.training.label_cache import FORMAT_VERSION, save_labels
from dressform.training.recipe import LABEL_CACHE_DIRNAME, DataSource, Sample, SampleFiles
from dressform.training.recipes.multi_warp.recipe import MultiWarpRecipe
from dressform.tryon.multi_warp.inputs import get_mask_size
from dressform.tryon.preprocessing import add_alpha_channel
from dressform.tryon.skeleton import Skeleton

CROP_SIZE = get_mask_size((96, 128))
MIN_GAP_WIDTH = 0.12  # between the front panels, in torso lengths
TEST_FRACTION = 0.25


class OpenFrontRecipe(MultiWarpRecipe):
    def cache_labels(self, source: DataSource) -> list[Path]:
        image_parser = ImageParser(parser=source.parser)
        return _split_pairs(_cache_pairs(source.path, source.label_directory, image_parser))["train"]

    def hash_samples(self, source: DataSource) -> SampleFiles:
        return {hash_file(path): [path] for path in find_input_photos(source.path)}

    @staticmethod
    def cache_test_labels(runner: ExperimentRunner) -> list[Path]:
        assert runner.street_directory is not None
        label_paths = _cache_pairs(
            runner.street_directory, runner.output_directory / LABEL_CACHE_DIRNAME, runner.image_parser
        )
        return _split_pairs(label_paths)["test"]


def synthesize_closed_front_pair(parsed_person: ParsedPerson) -> Sample:
    """Return "worn" and "product", both uint8 RGBA of `CROP_SIZE`, or nothing if the person has no open outerwear.

    "worn" is the photo with the outerwear's mask as alpha. In "product", each row of the two front panels is
    translated horizontally until they meet.
    """
    box = parsed_person.crop.get_mask_box(parsed_person.label_probabilities[ParseLabel.OUTERWEAR] > 0.5)
    if not box:
        return {}
    width, height = CROP_SIZE
    crop = Crop(box.expand_to_aspect_ratio(CROP_SIZE, 1.12), CROP_SIZE)
    image = crop.extract_image(parsed_person.photo.pixels)
    outerwear_mask = parsed_person.resample_probability([ParseLabel.OUTERWEAR], crop) > 0.5
    skeleton = Skeleton.from_parsed_person(parsed_person).transform_points(crop.transform_from_photo)
    sampling_grid = make_coordinate_grid(outerwear_mask.shape)
    torso_u, torso_v = skeleton.to_torso_coordinates(sampling_grid)
    left_panel, right_panel = outerwear_mask & (torso_u < 0), outerwear_mask & (torso_u > 0)
    gap_starts, gap_ends = width - left_panel[:, ::-1].argmax(axis=1), right_panel.argmax(axis=1)
    is_valid_row = left_panel.any(axis=1) & right_panel.any(axis=1) & (np.abs(torso_v[:, width // 2] - 0.6) < 0.35)
    if is_valid_row.sum() < 0.5 * skeleton.torso_length:
        return {}
    if np.median((gap_ends - gap_starts)[is_valid_row]) < MIN_GAP_WIDTH * skeleton.torso_length:
        return {}

    def smooth_edge(columns: Array) -> Array:
        """Interpolate (H,) `columns` between the valid rows, and box-filter them to (H, 1)."""
        interpolated = np.interp(np.arange(height), np.flatnonzero(is_valid_row), columns[is_valid_row])
        return np.asarray(cv2.blur(interpolated[:, None], (1, round(0.4 * skeleton.torso_length) | 1)))

    offsets = sampling_grid[..., 0] - width / 2
    sampling_grid[..., 0] = offsets + np.where(offsets < 0, smooth_edge(gap_starts), smooth_edge(gap_ends))
    inpainted = cv2.convertScaleAbs(inpaint_smooth(image, dilate_mask(outerwear_mask.view(np.uint8), -2)))
    panels = add_alpha_channel(inpainted, outerwear_mask)
    garment_image = cv2.remap(panels, sampling_grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return {"worn": add_alpha_channel(image, outerwear_mask), "product": garment_image}


def _cache_pairs(photo_directory: Path, cache_directory: Path, image_parser: ImageParser) -> list[Path]:
    """Return the label file of each photo with open outerwear, sorted by content hash: a pseudorandom order."""
    suffix = f"{image_parser.fingerprint[:8]}-open-front-v{FORMAT_VERSION}.npz"
    label_paths = set()
    for photo_path in tqdm(find_input_photos(photo_directory), "Finding open fronts", mininterval=5):
        label_path = cache_directory / f"{hash_file(photo_path)}-{suffix}"
        if not label_path.exists():
            try:
                pair = synthesize_closed_front_pair(image_parser.parse_person(photo_path))
            except DressformError as error:
                tqdm.write(f"Skipped {error}")
                pair = {}
            save_labels(label_path, pair)
        with np.load(label_path) as labels:
            if labels.files:
                label_paths.add(label_path)
    if len(label_paths) < 2:
        raise DataError(
            f"{format_path(photo_directory)}: at least two photos must show open outerwear; found {len(label_paths)}"
        )
    return sorted(label_paths)


def _split_pairs(label_paths: list[Path]) -> dict[str, list[Path]]:
    test_count = int(TEST_FRACTION * len(label_paths)) + 1
    return {"test": label_paths[:test_count], "train": label_paths[test_count:]}
