"""Convert the public datasets into training examples for the screener.

    python tools/screener_data.py DATA SOURCES OUTPUT

DATA contains `viton-hd/train` and `street/val`, as `docs/training.md` describes. SOURCES contains `viton-hd-train`,
with the full-size `image` and `cloth` of those pairs; `synthetic-people`, from `synthetic_data.py people`; and clones
of github.com/bearpaw/clothing-co-parsing, github.com/alexeygrigorev/clothing-dataset and
github.com/magento/magento2-sample-data.

`screener_labels.json` holds model-labelled classes, as lists of names, for what the datasets do not annotate. Images
that OUTPUT already has are not converted again.
"""

import argparse
import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.io import loadmat
from tqdm import tqdm

from dressform.arrays import Array
from dressform.demo.garments import draw_other_garments
from dressform.demo.person import draw_person
from dressform.demo.tops import draw_tops
from dressform.errors import NoPersonError
from dressform.imaging.crops import Box, Crop, get_image_size, limit_image_size
from dressform.imaging.matting import refine_matte
from dressform.imaging.reading import read_photo
from dressform.models.manifest import Model
from dressform.parsing.garment import select_largest_component
from dressform.parsing.inference import ARCHITECTURE, ParserSession
from dressform.parsing.labels import HIP_JOINTS, PARENT_LABELS, Category, Joint, ParseLabel, estimate_torso_length
from dressform.parsing.person import parse_person
from dressform.parsing.screening_labels import Subtype
from dressform.training.recipes.screener.compositing import LabeledImage, blend_images
from dressform.training.recipes.screener.dataset import LEG_LENGTH
from dressform.training.recipes.screener.examples import ContentName, ScreeningExample, write_examples

MAX_SIDE, MAX_LABEL_SIDE = 768, 384
TOPS = tuple(subtype for subtype in Subtype if subtype.category == Category.TOP)
PULLOVERS = Subtype.LONG_SLEEVED_TOP, Subtype.SWEATER
# fmt: off
HOME_SUBTYPES = {
    "T-Shirt": (Subtype.T_SHIRT,), "Undershirt": (Subtype.TANK_TOP,), "Longsleeve": PULLOVERS, "Top": TOPS,
    "Shirt": (Subtype.SHIRT,), "Blouse": (Subtype.SHIRT,), "Polo": (Subtype.POLO_SHIRT,), "Hoodie": (Subtype.HOODIE,),
    "Blazer": (Subtype.BLAZER,), "Outwear": (Subtype.JACKET, Subtype.COAT), "Dress": (Subtype.DRESS,),
    "Pants": (Subtype.TROUSERS,), "Shorts": (Subtype.SHORTS,), "Skirt": (Subtype.SKIRT,), "Hat": (), "Shoes": (),
}
# Of the tags of one category, the first that a photo has is the outermost garment.
STREET_SUBTYPES = {
    "hoodie": (Subtype.HOODIE,), "sweater": (Subtype.SWEATER,), "sweatshirt": (Subtype.SWEATER, Subtype.HOODIE),
    "jumper": PULLOVERS, "shirt": (Subtype.SHIRT,), "t-shirt": (Subtype.T_SHIRT, Subtype.TANK_TOP, *PULLOVERS),
    "blouse": TOPS, "top": TOPS, "coat": (Subtype.COAT,), "blazer": (Subtype.BLAZER,), "suit": (Subtype.BLAZER,),
    "jacket": (Subtype.JACKET,), "cardigan": (Subtype.JACKET, Subtype.COAT), "cape": (Subtype.COAT,),
    "dress": (Subtype.DRESS,), "skirt": (Subtype.SKIRT,), "shorts": (Subtype.SHORTS,), "pants": (Subtype.TROUSERS,),
    "jeans": (Subtype.TROUSERS,),
}
# By the letters after the gender in a file name. A "jacket" may be a pullover, and a "hoodie" may have no hood.
STUDIO_SUBTYPES = {
    "h": (Subtype.HOODIE, *PULLOVERS), "j": (Subtype.JACKET, *PULLOVERS), "s": (Subtype.T_SHIRT,),
    "t": (Subtype.TANK_TOP,), "b": (Subtype.TANK_TOP,), "p": (Subtype.TROUSERS,), "sh": (Subtype.SHORTS,),
}
SYNTHETIC_SUBTYPES = {
    "top": TOPS, "outerwear": (Subtype.BLAZER, Subtype.JACKET, Subtype.COAT), "dress": (Subtype.DRESS,),
    "trousers": (Subtype.TROUSERS,), "shorts": (Subtype.SHORTS,), "skirt": (Subtype.SKIRT,),
}
# fmt: on
MAX_FRONT_YAW, MIN_BACK_YAW = 95, 130  # degrees; the facing direction of a person in between is unlabelled
STITCHED_SIZE, STITCHED_TORSO_LENGTH = (480, 768), 210  # pixels
SYNTHETIC_MARGIN = 16  # pixels
STREET_ACCESSORIES = "bag", "purse", "scarf", "belt", "hat", "necklace", "tie"
MIN_ACCESSORY_SIDE = 80  # pixels
HELD_OUT_HOME_PREFIXES, HELD_OUT_STUDIO_NUMBER, HELD_OUT_STREET_REMAINDER = tuple("def"), "04", 5


def read_model_labels() -> dict[str, set[str]]:
    """Map each image name to its model-labelled classes."""
    classes: dict[str, set[str]] = {}
    for class_name, names in json.loads(Path(__file__).with_name("screener_labels.json").read_text()).items():
        for name in names.split():
            classes.setdefault(name, set()).add(class_name)
    return classes


@dataclass(frozen=True)
class Converter:
    parser: ParserSession
    model_labels: dict[str, set[str]]
    output_directory: Path

    def convert_image(
        self,
        source: str,
        name: str,
        image: Path | Array,
        content: ContentName,
        subtypes: tuple[Subtype, ...] = (),
        is_back: bool | None = None,
        mask: Array | None = None,
        annotation: tuple[Array, Array] | None = None,
    ) -> Iterator[ScreeningExample]:
        """Write the image and its label map, and yield its example unless it is model-labelled `unusable`.

        `mask` replaces the parser's foreground. `annotation`, a label map and a pose, replaces all of its output.
        """
        classes = self.model_labels.get(name, set()) if source != "synthetic" else set()  # street names are alike
        if source == "studio":  # a subtype is listed under the product code, for all of its photos
            classes = classes | self.model_labels.get(name.partition("-")[0], set())
        if "unusable" in classes:
            return
        image_name, labels_name = f"{source}/{name}.jpg", f"{source}/{name}.png"
        image_path = self.output_directory / image_name
        pose_path = image_path.with_suffix(".npy")
        if not image_path.exists():
            image_path.parent.mkdir(parents=True, exist_ok=True)
            pixels = limit_image_size(read_photo(image).pixels, MAX_SIDE)
            labels, pose = annotation or self._label_image(pixels, content == "worn", mask)
            Image.fromarray(labels).save(self.output_directory / labels_name, compress_level=1)
            if pose is not None:
                np.save(pose_path, pose)
            Image.fromarray(pixels).save(image_path, quality=88)
        if labeled := tuple(subtype for subtype in Subtype if subtype in classes):
            subtypes = labeled if subtypes else ()
        yield ScreeningExample(
            image=image_name,
            content=content,
            source=source,
            is_back=None if "side" in classes else "back" in classes or is_back,
            subtypes=subtypes,
            labels=labels_name,
            pose=np.load(pose_path).astype(float).round(2).tolist() if pose_path.exists() else None,
        )

    def _label_image(self, pixels: Array, is_worn: bool, mask: Array | None) -> tuple[Array, Array | None]:
        """Return the (H, W) uint8 `ParseLabel` map, at most `MAX_LABEL_SIDE` long, and the pose of a person."""
        crop = Crop.from_scale(Box.from_image(pixels), min(1, MAX_LABEL_SIDE / max(pixels.shape)))
        image = crop.extract_image(pixels)
        if mask is not None and not is_worn:
            return cv2.resize(mask.view(np.uint8), crop.size) * np.uint8(ParseLabel.PRODUCT), None
        try:
            person = parse_person(self.parser, read_photo(pixels)) if is_worn else None
        except NoPersonError:
            person = None
        if person:
            probabilities, parser_crop = person.label_probabilities, person.crop
        else:
            overview = self.parser.parse_overview(pixels)
            probabilities, parser_crop = overview.label_probabilities, overview.label_crop
        if mask is None:
            coarse_matte = crop.resample_mask(1 - probabilities[ParseLabel.BACKGROUND], parser_crop)
            mask = refine_matte(coarse_matte, image, crop.scale / parser_crop.scale) > 0.5
            if np.median(image[:, [0, -1]]) > 250:  # a white background
                mask = (mask & (image.min(axis=2) < 252)) | (image.min(axis=2) < 215)
        mask = cv2.resize(mask.view(np.uint8), crop.size) > 0
        if not is_worn:
            return select_largest_component(mask) * np.uint8(ParseLabel.PRODUCT), None
        foreground_labels = (1 + probabilities[1:].argmax(axis=0)).astype(np.uint8)
        labels = crop.resample_image(foreground_labels, parser_crop, cv2.INTER_NEAREST) * mask
        return labels, person.pose if person else None


def convert_pairs(converter: Converter, split: Path, full_size_directory: Path) -> Iterator[ScreeningExample]:
    for name in sorted(path.stem for path in (split / "image").iterdir()):
        person_path, garment_path = (full_size_directory / part / f"{name}.jpg" for part in ("image", "cloth"))
        mask = np.array(Image.open(next((split / "cloth-mask").glob(f"{name}.*")))) > 0
        if person_path.exists():
            yield from converter.convert_image("pair-people", name, person_path, "worn", TOPS, False)
        if garment_path.exists():
            for example in converter.convert_image("pair-tops", name, garment_path, "unworn", TOPS, False, mask):
                yield example.model_copy(update={"is_back": False})  # the model label describes the person


def convert_street_photos(converter: Converter, clone: Path, validation: Path) -> Iterator[ScreeningExample]:
    tag_names = [str(name[0]) for name in loadmat(clone / "label_list.mat")["label_list"][0]]
    validation_names = {path.stem for path in (validation / "image").iterdir()}
    for path in sorted((clone / "annotations").glob("*/*.mat")):
        name, photo_path = path.stem, clone / "photos" / f"{path.stem}.jpg"
        if name in validation_names or int(name) % 20 == HELD_OUT_STREET_REMAINDER:
            continue
        annotation = loadmat(path)
        labels = np.ascontiguousarray(annotation["groundtruth"]) if "groundtruth" in annotation else None
        tag_counts = np.bincount((annotation["tags"] if labels is None else labels[::4, ::4]).ravel())
        tags = {tag_names[index] for index in np.flatnonzero(tag_counts)}
        outermost = {STREET_SUBTYPES[tag][0].category: tag for tag in reversed(STREET_SUBTYPES) if tag in tags}
        subtypes = tuple(subtype for tag in outermost.values() for subtype in STREET_SUBTYPES[tag])
        if outermost.keys() <= {Category.BOTTOM}:  # the upper garment has a tag that is not mapped, such as `vest`
            subtypes += TOPS
        mask = None if labels is None else labels > 0
        yield from converter.convert_image("street", name, photo_path, "worn", subtypes, False, mask)
        for tag in STREET_ACCESSORIES:
            if labels is not None and tag in tags:
                mask = select_largest_component(labels == tag_names.index(tag))
                box = Box.from_points(np.argwhere(mask)[:, ::-1], 4) & Box.from_image(mask)
                if max(box.size) >= MIN_ACCESSORY_SIDE:
                    image = np.where(mask[..., None], read_photo(photo_path).pixels, np.uint8(255))[box.slices]
                    image, mask = np.pad(image, ((16,), (16,), (0,)), constant_values=255), np.pad(mask[box.slices], 16)
                    yield from converter.convert_image("cut-outs", f"{name}-{tag}", image, "non_garment", mask=mask)


def convert_home_photos(converter: Converter, clone: Path) -> Iterator[ScreeningExample]:
    for row in sorted(csv.DictReader((clone / "images.csv").read_text().splitlines()), key=lambda row: row["image"]):
        name, subtypes = row["image"], HOME_SUBTYPES.get(row["label"])
        if subtypes is not None and row["kids"] == "False" and not name.startswith(HELD_OUT_HOME_PREFIXES):
            path = clone / "images" / f"{name}.jpg"
            yield from converter.convert_image(
                "home", name[:8], path, "unworn" if subtypes else "non_garment", subtypes
            )


def convert_studio_photos(converter: Converter, clone: Path) -> Iterator[ScreeningExample]:
    media_directory = clone / "pub" / "media"
    paths = [*(media_directory / "catalog").rglob("*.jpg"), *(media_directory / "wysiwyg").glob("giftcards/*.jpg")]
    for path in sorted(paths):
        match = re.fullmatch(r"[mw]([a-z]+)(\d+)-[a-z]+_([a-z]+)\w*", path.stem)
        if not match:
            yield from converter.convert_image("studio", path.stem, path, "non_garment")
        elif match[2] == HELD_OUT_STUDIO_NUMBER:
            continue
        elif match[3] in ("main", "back"):
            subtypes = STUDIO_SUBTYPES[match[1]]
            yield from converter.convert_image("studio", path.stem, path, "worn", subtypes, match[3] == "back")
        elif match[3] in ("alt", "alternate"):
            yield from converter.convert_image("studio", path.stem, path, "detail")


def stitch_studio_photos(converter: Converter, studio: list[ScreeningExample]) -> Iterator[ScreeningExample]:
    """Join upper bodies to legs of the same gender and direction. The data has almost no full-length back views."""
    rng = np.random.default_rng(0)
    bottoms = [example for example in studio if example.categories == {Category.BOTTOM}]
    for upper in studio:
        if upper.pose is None or upper in bottoms:
            continue
        name = Path(upper.image).stem
        candidates = [
            lower for lower in bottoms if (lower.is_back, Path(lower.image).name[0]) == (upper.is_back, name[0])
        ]
        for index in range(3 if upper.is_back else 1):  # there are three front views for each back view
            lower = candidates[rng.integers(len(candidates))]
            person, pose = _stitch_person(converter.output_directory, upper, lower)
            subtypes, annotation = upper.subtypes + lower.subtypes, (person.labels, pose)
            yield from converter.convert_image(
                "stitched", f"{name}-{index}", person.image, "worn", subtypes, upper.is_back, None, annotation
            )


def _stitch_person(directory: Path, upper: ScreeningExample, lower: ScreeningExample) -> tuple[LabeledImage, Array]:
    """Return the person at `STITCHED_SIZE`, with the top of `upper` at row 0, and their pose."""

    def read_example(example: ScreeningExample) -> LabeledImage:
        image, labels = (np.array(Image.open(directory / str(name))) for name in (example.image, example.labels))
        return LabeledImage(image, cv2.resize(labels, get_image_size(image), interpolation=cv2.INTER_NEAREST))

    size, pose = np.array(STITCHED_SIZE), np.array(upper.pose)
    scale = STITCHED_TORSO_LENGTH / estimate_torso_length(pose)
    center = np.array([pose[HIP_JOINTS, 0].mean(), size[1] / 2 / scale])
    body = read_example(upper).extract_window(center, size / scale, STITCHED_SIZE)
    pose[:, :2] = (pose[:, :2] - center) * scale + size / 2
    waist_row = pose[Joint.NECK, 1] + 0.7 * STITCHED_TORSO_LENGTH
    seam_row = min(round(waist_row + 0.45 * STITCHED_TORSO_LENGTH), body.subject_box.bottom - 2)
    legs = read_example(lower)
    left, top, width, _ = cv2.boundingRect(legs.select_labels(ParseLabel.BOTTOM)[: len(legs.labels) // 3])
    scale = LEG_LENGTH * STITCHED_TORSO_LENGTH / (legs.subject_box.bottom - top)
    center = np.array([left + width / 2, top + (size[1] / 2 - waist_row) / scale])
    legs = legs.extract_window(center, size / scale, STITCHED_SIZE)
    legs.image[:seam_row], legs.labels[:seam_row] = body.image[:seam_row], body.labels[:seam_row]
    pose[[Joint.RIGHT_ANKLE, Joint.LEFT_ANKLE]] = size[0] / 2, legs.subject_box.bottom, 1
    return legs, pose


def convert_synthetic_people(converter: Converter, directory: Path) -> Iterator[ScreeningExample]:
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as stored:
            labels = np.pad(np.array(PARENT_LABELS, np.uint8)[stored["labels"]], SYNTHETIC_MARGIN)
            image = np.pad(stored["image"], ((SYNTHETIC_MARGIN,), (SYNTHETIC_MARGIN,), (0,)), "edge")
            pose, yaw = stored["pose"] + (SYNTHETIC_MARGIN, SYNTHETIC_MARGIN, 0), abs(float(stored["yaw"]))
            subtypes = tuple(subtype for cut in stored["cuts"] for subtype in SYNTHETIC_SUBTYPES[cut])
        image = blend_images(np.full_like(image, 255), image, (labels > 0).view(np.uint8))
        is_back = None if MAX_FRONT_YAW < yaw < MIN_BACK_YAW else yaw >= MIN_BACK_YAW
        yield from converter.convert_image(
            "synthetic", path.stem, image, "worn", subtypes, is_back, None, (labels, pose)
        )


def convert_drawings(converter: Converter) -> Iterator[ScreeningExample]:
    subtypes = Subtype.T_SHIRT, Subtype.TROUSERS
    yield from converter.convert_image("drawings", "person", draw_person(), "worn", subtypes, False)
    garments = dict(zip((Subtype.T_SHIRT, Subtype.LONG_SLEEVED_TOP, Subtype.TANK_TOP), draw_tops(), strict=True))
    garments |= {Subtype(name.lower()): image for name, image in draw_other_garments().items()}
    for subtype, image in garments.items():
        yield from converter.convert_image("drawings", subtype.name.lower(), image, "unworn", (subtype,), False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data_directory", "sources_directory", "output_directory"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    data, sources = args.data_directory, args.sources_directory
    converter = Converter(ParserSession(Model.open("parser", ARCHITECTURE)), read_model_labels(), args.output_directory)
    studio = list(convert_studio_photos(converter, sources / "magento2-sample-data"))
    groups = [
        convert_drawings(converter),
        convert_synthetic_people(converter, sources / "synthetic-people"),
        iter(studio),
        stitch_studio_photos(converter, studio),
        convert_street_photos(converter, sources / "clothing-co-parsing", data / "street" / "val"),
        convert_pairs(converter, data / "viton-hd" / "train", sources / "viton-hd-train"),
        convert_home_photos(converter, sources / "clothing-dataset"),
    ]
    write_examples(args.output_directory, [example for group in groups for example in tqdm(group, mininterval=10)])


if __name__ == "__main__":
    main()
