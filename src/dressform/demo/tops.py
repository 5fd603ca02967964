"""The demo's three tops, drawn as product photos."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dressform.arrays import Array
from dressform.demo.drawing import (
    HEIGHT,
    WIDTH,
    Color,
    Drawing,
    Point,
    blur_mask,
    make_symmetric_outline,
    mirror_points,
    rasterize_ellipse,
    rasterize_outline,
    rasterize_strokes,
)

BACKGROUND_COLOR, CREAM = (246, 246, 246), (244, 236, 218)

# fmt: off
T_SHIRT = make_symmetric_outline([
    (384, 186), (310, 172), (310, 172), (240, 200), (172, 232), (128, 300), (72, 424), (72, 424), (178, 474),
    (178, 474), (204, 416), (204, 416), (212, 560), (206, 700), (194, 850), (194, 850), (384, 862),
])
LONG_SLEEVED_OUTLINE = make_symmetric_outline([
    (384, 166), (312, 152), (312, 152), (250, 178), (188, 206), (152, 290), (120, 520), (96, 860), (96, 860),
    (160, 868), (160, 868), (196, 600), (220, 410), (220, 410), (232, 560), (226, 690), (216, 806), (216, 806),
    (384, 818),
])
TANK = make_symmetric_outline([
    (384, 300), (320, 278), (284, 200), (276, 104), (276, 104), (212, 118), (212, 118), (212, 240), (192, 330),
    (162, 378), (162, 378), (180, 520), (178, 680), (150, 904), (150, 904), (384, 924),
])
# fmt: on


def draw_tops() -> list[Array]:
    return [_draw_printed_t_shirt(), _draw_striped_top(), _draw_dotted_tank()]


def _draw_printed_t_shirt() -> Array:
    green, rows = (28, 104, 92), np.arange(HEIGHT)[:, None]
    fabric, text_mask = Drawing(green), Image.new("L", (WIDTH, HEIGHT))
    fabric.fill_mask(
        rasterize_ellipse(384, 440, 92, 92) * ((rows < 440) | (rows % 18 < 11)) * (rows < 498), (250, 180, 64)
    )
    ImageDraw.Draw(text_mask).text(
        (384, 534), "DRESSFORM", 255, ImageFont.load_default(40), anchor="mm", stroke_width=1
    )
    fabric.fill_mask(np.asarray(text_mask) / np.float32(255), CREAM)
    return _draw_product_image(T_SHIRT, fabric, green, [(310, 174), (332, 226), (384, 244)])


def _draw_striped_top() -> Array:
    navy, (rows, columns) = (30, 46, 88), np.indices((HEIGHT, WIDTH), np.float32)
    fabric, curved_rows = Drawing(CREAM), rows + (columns - WIDTH / 2) ** 2 / 5000
    fabric.fill_mask((8 - np.abs(curved_rows % 38 - 19)).clip(0, 1) * (curved_rows > 266), navy)
    return _draw_product_image(LONG_SLEEVED_OUTLINE, fabric, CREAM, [(312, 154), (334, 204), (384, 220)])


def _draw_dotted_tank() -> Array:
    red, (rows, columns) = (198, 62, 50), np.indices((HEIGHT, WIDTH), np.float32)
    fabric = Drawing(red)
    fabric.fill_mask((9 - np.hypot(rows % 44 - 22, (columns + rows // 44 * 26) % 52 - 26)).clip(0, 1), CREAM)
    return _draw_product_image(TANK, fabric, red, None)


def _draw_product_image(
    outline: list[Point], fabric: Drawing, trim_color: Color, half_collar: list[Point] | None
) -> Array:
    drawing, garment_mask = Drawing(BACKGROUND_COLOR), rasterize_outline(outline)
    if half_collar:
        collar = make_symmetric_outline(half_collar)
        fabric.fill_mask(rasterize_outline([*collar, (WIDTH / 2, 100)]), np.multiply(fabric.color, 0.72))
        fabric.fill_mask(rasterize_strokes([collar], 14), trim_color)
        fabric.shade_mask(blur_mask(rasterize_strokes([[(x, y + 9) for x, y in collar]], 1), 1), 0.4)
    drawing.fill_mask(garment_mask, fabric.to_image(), 9)
    folds: list[list[Point]] = [[(222, 420), (250, 500), (262, 620)], [(290, 660), (284, 760), (288, 860)]]
    drawing.shade_mask(blur_mask(rasterize_strokes([*folds, *map(mirror_points, folds)], 8), 9) * garment_mask, 0.18)
    return drawing.to_image()
