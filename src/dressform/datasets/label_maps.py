"""Read label maps in any numbering and PNG mode as (H, W) uint8 arrays of `LipLabel`."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from dressform.arrays import Array
from dressform.errors import DataError, format_path
from dressform.imaging.reading import open_image
from dressform.parsing.labels import LipLabel

LABELS_FILENAME = "labels.json"
LABELS_FILE_HINT = f"say what each number or colour is in {LABELS_FILENAME}, beside image/"
LIP_COLORS = np.array(
    [
        (0, 0, 0), (128, 0, 0), (255, 0, 0), (0, 85, 0), (170, 0, 51), (255, 85, 0), (0, 0, 85),
        (0, 119, 221), (85, 85, 0), (0, 85, 85), (85, 51, 0), (52, 86, 128), (0, 128, 0), (0, 0, 255),
        (51, 170, 221), (0, 255, 255), (85, 255, 170), (170, 255, 85), (255, 255, 0), (255, 170, 0), (170, 170, 50),
    ]
)  # fmt: skip
# PASCAL VOC's palette distributes a value's bits over red, green and blue, from each channel's highest bit.
VOC_COLORS = np.array([[sum((n >> 3 * i + c & 1) << 7 - i for i in range(3)) for c in range(3)] for n in range(256)])
COLOR_TOLERANCE = 2  # copies of LIP's palette differ by rounding
SYNONYMS = {
    LipLabel.BACKGROUND: "bg null none backdrop",
    LipLabel.HAT: "cap",
    LipLabel.GLOVE: "gloves hand hands lefthand righthand",
    LipLabel.SUNGLASSES: "glasses",
    LipLabel.UPPER_CLOTHES: "top upper upperclothing shirt tshirt blouse sweater",
    LipLabel.COAT: "outerwear jacket",
    LipLabel.SOCKS: "sock",
    LipLabel.PANTS: "bottom trousers jeans shorts leggings lowerclothes belt",
    LipLabel.JUMPSUIT: "jumpsuits",
    LipLabel.SCARF: "other bag accessory accessories",
    LipLabel.FACE: "head",
    LipLabel.LEFT_ARM: "arm arms",
    LipLabel.LEFT_LEG: "leg legs",
    LipLabel.LEFT_SHOE: "shoe shoes",
    LipLabel.SKIN: "neck torsoskin bodyskin",
}
LABELS_BY_NAME = {
    name: lip for lip in LipLabel for name in [lip.name.lower().replace("_", ""), *SYNONYMS.get(lip, "").split()]
}


@dataclass(frozen=True)
class LabelMapping:
    labels_by_value: dict[int, LipLabel]
    labels_by_color: dict[tuple[int, ...], LipLabel]
    is_explicit: bool  # read from a labels file; otherwise LIP's numbering is assumed and must be validated

    @classmethod
    def from_lip(cls, is_label_10_neck: bool) -> LabelMapping:
        labels_by_value = {label.value: label for label in LipLabel}
        if is_label_10_neck:
            labels_by_value[LipLabel.JUMPSUIT.value] = LipLabel.SKIN
        return cls(labels_by_value, {}, is_explicit=False)

    @classmethod
    def from_file(cls, path: Path) -> LabelMapping:
        """Read a JSON list of names, or an object that maps each value or color to its name, or the reverse."""
        mapping = cls({}, {}, is_explicit=True)
        try:
            entries = json.loads(path.read_bytes())
            for key, name in enumerate(entries) if isinstance(entries, list) else entries.items():
                key, name = (name, key) if isinstance(name, int) else (key, name)
                label = LABELS_BY_NAME.get(re.sub("[^a-z]", "", str(name).lower()))
                if label is None:
                    known = ", ".join(known.name.lower() for known in LipLabel)
                    raise DataError(f"{format_path(path)}: {name!r} is not a label; use {known}, top, bottom or other")
                if str(key).strip().isdecimal():
                    mapping.labels_by_value[int(key)] = label
                else:
                    mapping.labels_by_color[ImageColor.getrgb(key)[:3]] = label
        except (OSError, ValueError, AttributeError, TypeError) as error:
            example = '{"0": "background", "1": "hair"} or {"#000000": "background"}'
            raise DataError(f"{format_path(path)}: expected JSON such as {example} ({error})") from error
        return mapping

    def has_label(self, label: LipLabel) -> bool:
        return label in {*self.labels_by_value.values(), *self.labels_by_color.values()}


def read_label_map(path: Path, mapping: LabelMapping) -> Array:
    name = format_path(path)
    image = open_image(path)
    if image.format in ("JPEG", "MPO"):
        raise DataError(f"{name}: a JPEG blurs label numbers into one another; save label maps as PNG")
    values, colors, index = _find_unique_values(image, name)
    if colors is not None and mapping.labels_by_color:
        keys, table = [tuple(color) for color in colors.tolist()], mapping.labels_by_color
        return np.asarray(_lookup_labels(keys, table, "colour", name, mapping)[index])

    # Palette indices are the labels, unless a PNG optimizer has reordered LIP's palette.
    if colors is not None and not (mapping.is_explicit and values is not None):
        palettes = (LIP_COLORS,) if values is not None else (LIP_COLORS, VOC_COLORS)
        matches = (indices for palette in palettes if (indices := _find_palette_indices(palette, colors)) is not None)
        values = colors[:, 0] if values is None and (colors == colors[:, :1]).all() else next(matches, values)
    if values is None:
        raise DataError(f"{name}: its colours are neither LIP's nor PASCAL VOC's; {LABELS_FILE_HINT}")
    return np.asarray(_lookup_labels(values.tolist(), mapping.labels_by_value, "number", name, mapping)[index])


def _find_unique_values(image: Image.Image, name: str) -> tuple[Array | None, Array | None, Array]:
    """Return the unique values (N,) and colors (N, 3), each None if the mode has none, and (H, W) indices into them."""
    if image.mode == "P" or image.mode[0] in "1LI":
        pixels = np.asarray(image.getchannel(0) if image.mode == "LA" else image).astype(int)
        if not 0 <= pixels.min() <= pixels.max() <= 255:
            raise DataError(f"{name}: label numbers must be from 0 to 255")
        is_present = np.bincount(pixels.ravel(), minlength=256) > 0
        palette = np.resize(np.array(image.getpalette() or [], int), (256, 3))
        return (
            np.flatnonzero(is_present),
            palette[is_present] if image.mode == "P" else None,
            (is_present.cumsum() - 1)[pixels],
        )
    image = image.convert("RGB")
    if image.getcolors(256) is None:
        raise DataError(f"{name}: has over 256 colours; was it smoothed when it was resized? Use nearest-neighbour")
    packed, index = np.unique(np.asarray(image) @ [1 << 16, 1 << 8, 1], return_inverse=True)
    return None, packed[:, None] >> [16, 8, 0] & 255, index.reshape(image.size[::-1])


def _find_palette_indices(palette: Array, colors: Array) -> Array | None:
    distances = np.abs(colors[:, None] - palette).max(axis=2)
    return distances.argmin(axis=1) if distances.min(axis=1).max() <= COLOR_TOLERANCE else None


def _lookup_labels[Key](
    keys: list[Key], table: dict[Key, LipLabel], kind: str, name: str, mapping: LabelMapping
) -> Array:
    if unknown := [key for key in keys if key not in table]:
        if mapping.is_explicit:
            raise DataError(f"{name}: has the {kind} {unknown[0]}, which {LABELS_FILENAME} does not list")
        cause = "A palette image that was converted to grey holds brightness, not labels"
        raise DataError(
            f"{name}: has the number {unknown[-1]}, and LIP's end at 20. {cause}; otherwise {LABELS_FILE_HINT}"
        )
    return np.array([table[key] for key in keys], np.uint8)
