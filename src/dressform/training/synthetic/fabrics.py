"""Fabric textures, and the fragment shader that adds a garment's seams, bands, buttons and print."""

import colorsys
import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dressform.arrays import Array
from dressform.training.synthetic.envelopes import ARM_PARTS, Part
from dressform.training.synthetic.patterns import BOTTOM_CUTS, Garment, Panel
from dressform.training.synthetic.sampling import choose_weighted, sample_noise, sample_tile

TILE_SIZE = 128
PRINT_HALF_WIDTH = 0.11


def sample_color(rng: np.random.Generator) -> Array:
    """Return a float32 RGB colour in [0, 1], with the frequent neutrals of real clothes."""
    ranges = {  # the lower and upper bounds of hue, saturation and value
        ((0, 0, 0.06), (1, 0.25, 0.2)): 2.5,
        ((0, 0, 0.82), (1, 0.07, 0.97)): 2,
        ((0, 0, 0.3), (1, 0.08, 0.75)): 1,
        ((0.05, 0.12, 0.35), (0.13, 0.55, 0.9)): 1.3,
        ((0.57, 0.25, 0.15), (0.64, 0.65, 0.7)): 1.7,
        ((0, 0.15, 0.25), (1, 0.9, 0.92)): 3.5,
    }
    return np.array(colorsys.hsv_to_rgb(*rng.uniform(*choose_weighted(rng, ranges))), np.float32)


def _sample_texture(rng: np.random.Generator, photos: Sequence[Path], plain_weight: float) -> Array:
    """Return a float32 (`TILE_SIZE`, `TILE_SIZE`, 3) RGB tile: procedural, or the centre of one of `photos`."""
    shape = TILE_SIZE, TILE_SIZE
    kinds = {"plain": plain_weight, "stripes": 1, "checks": 0.8, "dots": 0.4, "floral": 1.3, "photo": 3 * bool(photos)}
    kind = choose_weighted(rng, kinds)
    if kind == "photo":
        with Image.open(photos[int(rng.integers(len(photos)))]) as photo:
            x, y, radius = photo.width / 2, 0.45 * photo.height, 0.15 * min(photo.size)
            crop = photo.convert("RGB").resize(shape, box=(x - radius, y - radius, x + radius, y + radius))
        return np.asarray(crop, np.float32) / 255
    waves = np.cos(np.linspace(0, np.pi * rng.integers(4, 24), TILE_SIZE, dtype=np.float32))
    rows, columns = np.meshgrid(waves, waves, indexing="ij")
    threshold, cell_count = rng.uniform(-0.2, 0.7), int(rng.integers(6, 28))
    masks = []
    match kind:
        case "stripes":
            masks = [1.0 * ((rows if rng.random() < 0.65 else columns) > threshold)]
        case "checks":
            masks = [0.5 * (rows > threshold) + 0.5 * (columns > threshold), 0.4 * (np.minimum(rows, columns) < -0.95)]
        case "dots":
            masks = [1.0 * (rows * columns > 0.7)]
        case "floral":
            masks = [1.0 * (sample_noise(rng, shape, (cell_count, cell_count)) > 0.5 + threshold) for _ in range(3)]
    tile = np.tile(sample_color(rng), (*shape, 1))
    for mask in masks:
        tile += (sample_color(rng) - tile) * mask[..., None]
    grain = 1 + rng.uniform(0, 0.07) * rng.standard_normal((*shape, 1), np.float32)
    return cv2.GaussianBlur(tile * grain, (0, 0), 0.7)


@dataclass(frozen=True)
class Fabric:
    """The appearance of one garment, as a function of its pattern coordinates."""

    texture: Array
    texture_size: float  # the physical size of `texture`
    wrinkles: Array  # (TILE_SIZE, TILE_SIZE) gain
    print_mask: Array  # (TILE_SIZE, TILE_SIZE) in [0, 1], on the chest
    accent_color: Array
    band_width: float  # of cuffs, hems and waistbands
    has_contrast_bands: bool
    has_buttons: bool
    has_pockets: bool

    def compute_albedo(self, garment: Garment, panel: Panel, coordinates: Array) -> Array:
        """Return the (N, 3) RGB albedo of `panel` at (N, 2) tube `coordinates`."""
        x, y, is_back = panel.get_pattern_coordinates(coordinates)
        top, hem, opening = panel.compute_edge_distances(coordinates)
        albedo = sample_tile(self.texture, x / self.texture_size + 0.5, y / self.texture_size)
        gain = sample_tile(self.wrinkles, 1.7 * x + 0.5 + 0.13 * panel.part, 1.7 * y + 0.31 * is_back)
        is_bottom = garment.cut in BOTTOM_CUTS
        band_distance = np.minimum(y - panel.rows[0] - 0.035 if is_bottom else top - 0.014, hem - self.band_width)
        seams = [band_distance, np.interp(y, panel.rows, panel.half_widths) - np.abs(x)]
        accent = 1.0 * (band_distance < 0) * self.has_contrast_bands
        if is_bottom and panel.part != Part.TORSO:
            outward = x * (1 if panel.part == Part.LEFT_LEG else -1)
            depth = y - panel.rows[0]
            patch = np.maximum(np.abs(outward - 0.01), np.abs(depth - 0.15)) - 0.06
            seams.append(np.where(is_back, patch, np.hypot(outward - 0.15, depth - 0.02) - 0.09))
        elif not is_bottom and panel.part not in ARM_PARTS:
            if garment.waist_y is not None:
                seams.append(y - garment.waist_y)
            if garment.neckline in ("collar", "lapel", "hood"):
                reach = {"collar": 0.085, "lapel": 0.3, "hood": 0.09}[garment.neckline]
                flap = np.maximum(y - reach + 0.25 * np.abs(np.abs(x) - 0.06), np.abs(x) - 0.135 + 0.3 * y)
                flap = np.where(is_back, y - (0.2 - 9 * x * x if garment.neckline == "hood" else 0.02), flap)
                gain = gain * (1 - 0.4 * (flap > 0) * np.exp(-np.abs(flap) / 0.007))
            if self.has_pockets:
                pocket = np.maximum(np.abs(np.abs(x) - 0.14), np.abs(y - min(panel.rows[-1] - 0.13, 0.5))) - 0.055
                seams.append(np.where(is_back, 1, pocket))
            if self.has_buttons:
                placket = np.where(is_back, 1, np.minimum(np.abs(x), opening))
                seams.append(placket - 0.018)
                accent = np.maximum(accent, np.hypot(placket - 0.003, y % 0.085 - 0.04) < 0.007)
            print_x, print_y = x / (2 * PRINT_HALF_WIDTH) + 0.5, (y - 0.13) / (2 * PRINT_HALF_WIDTH)
            accent = np.maximum(accent, sample_tile(self.print_mask, print_x.clip(0, 1), print_y.clip(0, 1)) * ~is_back)
        gain = gain * (1 - 0.25 * np.exp(-((np.abs(seams).min(axis=0) / 0.0028) ** 2)))
        return np.asarray((albedo + (self.accent_color - albedo) * accent[:, None]) * gain[:, None], np.float32)


def sample_fabric(rng: np.random.Generator, garment: Garment, photos: Sequence[Path] = ()) -> Fabric:
    """Sample the appearance of `garment`. `photos` show centred garments, from which textures may be cropped."""
    shape = TILE_SIZE, TILE_SIZE
    texture = _sample_texture(rng, photos, 12 if garment.cut in ("trousers", "shorts", "outerwear") else 5)
    ridges = np.abs(sample_noise(rng, shape, (4, 22) if rng.random() < 0.5 else (22, 5)))
    wrinkles = 1 - rng.uniform(0.03, 0.2) * np.exp(-2 * ridges) * sample_noise(rng, shape, (6, 6)).clip(0, 1.5)
    has_buttons = garment.cut == "outerwear" or garment.neckline == "collar" or rng.random() < 0.1
    print_mask = np.zeros(shape, np.uint8)
    if garment.cut == "top" and not has_buttons and rng.random() < 0.3:
        for line in range(rng.integers(1, 4)):
            text = "".join(rng.choice(list(string.ascii_uppercase), 5))
            cv2.putText(print_mask, text, (12, 36 + 36 * line), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,), 2)
    return Fabric(
        texture=texture,
        texture_size=rng.uniform(0.2, 0.4),
        wrinkles=wrinkles + 0.02 * sample_noise(rng, shape, (12, 12)),
        print_mask=np.pad(print_mask[1:-1, 1:-1], 1) / np.float32(255),
        accent_color=sample_color(rng),
        band_width=rng.uniform(0.012, 0.05),
        has_contrast_bands=rng.random() < 0.12,
        has_buttons=has_buttons,
        has_pockets=garment.cut == "outerwear" and rng.random() < 0.6,
    )
