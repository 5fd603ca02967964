"""Procedural trousers, skirt, dress and jacket, for the web page's samples."""

import numpy as np

from dressform.arrays import Array
from dressform.demo.drawing import (
    HEIGHT,
    WIDTH,
    Drawing,
    Point,
    blur_mask,
    make_symmetric_outline,
    mirror_points,
    rasterize_ellipse,
    rasterize_outline,
    rasterize_strokes,
)
from dressform.demo.tops import BACKGROUND_COLOR, CREAM, LONG_SLEEVED_OUTLINE

# fmt: off
TROUSERS = make_symmetric_outline([
    (384, 70), (240, 62), (240, 62), (212, 220), (200, 480), (196, 970), (196, 970), (316, 974), (316, 974),
    (346, 560), (384, 300), (384, 300),
])
SKIRT = make_symmetric_outline([
    (384, 250), (226, 238), (226, 238), (170, 420), (76, 750), (76, 750), (230, 792), (384, 802),
])
DRESS = make_symmetric_outline([
    (384, 150), (340, 132), (318, 50), (318, 50), (266, 60), (266, 60), (266, 150), (244, 220), (244, 220),
    (268, 400), (232, 560), (140, 930), (140, 930), (260, 964), (384, 972),
])
# fmt: on
ROWS, COLUMNS = np.arange(HEIGHT, dtype=np.float32)[:, None], np.arange(WIDTH, dtype=np.float32)


def draw_other_garments() -> dict[str, Array]:
    return {"Trousers": _draw_trousers(), "Skirt": _draw_skirt(), "Dress": _draw_dress(), "Jacket": _draw_jacket()}


def _draw_trousers() -> Array:
    fabric = Drawing((176, 142, 92))
    fabric.shade_mask((ROWS % 40 < 3) + (COLUMNS % 40 < 3) * np.float32(0.8), 0.2)
    return _draw_flat_lay(
        TROUSERS, fabric, [[(236, 100), (384, 108)], [(300, 106), (270, 170), (216, 200)], [(384, 108), (384, 300)]]
    )


def _draw_skirt() -> Array:
    fabric = Drawing((112, 36, 64))
    fabric.fill_mask((np.abs(ROWS + (COLUMNS - WIDTH / 2) ** 2 / 1800 - 720) < 14).astype(np.float32), CREAM)
    return _draw_flat_lay(SKIRT, fabric, [[(214, 276), (384, 288)], [(280, 284), (190, 780)], [(346, 288), (316, 800)]])


def _draw_dress() -> Array:
    fabric = Drawing((226, 168, 44))
    fabric.fill_mask(
        (9 - np.abs(ROWS % 48 - 24) - np.abs((COLUMNS + ROWS // 48 * 24) % 48 - 24)).clip(0, 1), (40, 52, 96)
    )
    return _draw_flat_lay(DRESS, fabric, [[(266, 398), (384, 406)], [(320, 404), (264, 960)]])


def _draw_jacket() -> Array:
    fabric = Drawing((96, 62, 44))
    lining = make_symmetric_outline([(384, 140), (316, 140), (316, 140), (384, 330), (384, 330)])
    fabric.fill_mask(rasterize_outline(lining), (52, 34, 26))
    buttons = [rasterize_ellipse(404, y, 8, 8) for y in (400, 510, 620, 730)]
    fabric.fill_mask(np.sum(buttons, axis=0), CREAM)
    lapel: list[Point] = [
        (300, 160),
        (276, 250),
        (276, 250),
        (310, 256),
        (310, 256),
        (292, 282),
        (292, 282),
        (384, 380),
    ]
    return _draw_flat_lay(LONG_SLEEVED_OUTLINE, fabric, [lapel, [(384, 330), (384, 818)], [(246, 640), (326, 646)]])


def _draw_flat_lay(outline: list[Point], fabric: Drawing, half_seams: list[list[Point]]) -> Array:
    fabric.shade_mask(blur_mask(rasterize_strokes([*half_seams, *map(mirror_points, half_seams)], 3), 1.5), 0.4)
    drawing = Drawing(BACKGROUND_COLOR)
    drawing.fill_mask(rasterize_outline(outline), fabric.to_image(), 9)
    return drawing.to_image()
