"""The demo's procedurally drawn person: a woman in a grey T-shirt and jeans."""

from collections.abc import Sequence

import numpy as np

from dressform.arrays import Array
from dressform.demo.drawing import (
    Drawing,
    Point,
    blur_mask,
    make_symmetric_outline,
    mirror_points,
    rasterize_ellipse,
    rasterize_outline,
    rasterize_strokes,
    translate_mask,
)

SKIN, HAIR, DENIM, JERSEY = (214, 160, 126), (58, 38, 32), (74, 108, 152), (158, 166, 172)

# fmt: off
HAIR_BEHIND = make_symmetric_outline([
    (384, 38), (335, 50), (303, 95), (292, 160), (288, 220), (300, 264), (340, 274), (384, 262),
])
FRINGE = [
    (398, 62), (372, 104), (334, 132), (320, 176), (312, 186), (304, 140), (322, 74), (384, 44), (446, 72), (464, 140),
    (456, 186), (448, 170), (438, 120), (414, 90),
]
FACE = make_symmetric_outline([(384, 62), (340, 76), (320, 120), (319, 170), (331, 214), (358, 246), (384, 256)])
NECK = make_symmetric_outline([(384, 220), (350, 220), (350, 262), (344, 296), (300, 322), (310, 400), (384, 420)])
HANGING_ARM = [
    (250, 345), (222, 385), (208, 470), (197, 560), (184, 640), (183, 720), (184, 786), (176, 826), (180, 868),
    (196, 900), (210, 902), (209, 872), (211, 846), (221, 868), (229, 862), (226, 822), (216, 786), (229, 720),
    (246, 640), (256, 570), (276, 470), (286, 390),
]
FINGERS = [[(186, 846), (189, 872), (198, 894)], [(198, 846), (199, 872), (205, 896)]]
JEANS = make_symmetric_outline([
    (384, 668), (290, 660), (290, 660), (268, 730), (250, 820), (250, 920), (262, 1060), (262, 1060), (372, 1060),
    (372, 1060), (378, 950), (384, 900),
])
JEANS_SEAMS = [[(283, 692), (334, 700), (384, 702)], [(326, 700), (312, 738), (266, 756)], [(312, 668), (310, 700)]]
SHIRT = make_symmetric_outline([
    (384, 346), (356, 336), (338, 300), (338, 300), (296, 318), (248, 336), (220, 372), (198, 478), (198, 478),
    (268, 498), (268, 498), (277, 462), (277, 462), (284, 530), (292, 600), (284, 660), (292, 676), (384, 684),
])
SHIRT_FOLDS = [
    [(280, 470), (300, 520), (334, 556)], [(318, 600), (322, 640), (318, 676)], [(356, 620), (360, 680)], [(250, 350),
    (268, 410), (277, 462)],
]
# fmt: on


def _add_mirrored_paths(paths: Sequence[Sequence[Point]]) -> list[Sequence[Point]]:
    return [*paths, *map(mirror_points, paths)]


def draw_person() -> Array:
    drawing, rng = Drawing((236, 233, 228)), np.random.default_rng(0)
    arms = rasterize_outline(HANGING_ARM) + rasterize_outline(mirror_points(HANGING_ARM))
    jeans, shirt, face = map(rasterize_outline, (JEANS, SHIRT, FACE))
    noise = blur_mask(rng.standard_normal(face.shape, np.float32), 0.8)
    drawing.shade_mask(blur_mask(translate_mask(np.maximum(arms, np.maximum(jeans, shirt)), 34, 10), 30), 0.08)

    drawing.fill_mask(rasterize_outline(HAIR_BEHIND), HAIR, 24)
    drawing.fill_mask(rasterize_outline(NECK), SKIN, 14)
    drawing.shade_mask(blur_mask(translate_mask(face, 0, 20), 8) * rasterize_outline(NECK), 0.2)
    drawing.fill_mask(jeans, DENIM, 30)
    drawing.shade_mask(noise * jeans, 0.12)
    seams = rasterize_strokes(
        [*_add_mirrored_paths(JEANS_SEAMS), [(384, 690), (384, 880)], [(408, 704), (408, 790), (386, 818)]], 2
    )
    drawing.shade_mask(blur_mask(seams, 1.2) * jeans, 0.4)
    drawing.fill_mask(arms, SKIN, 13)
    drawing.shade_mask(blur_mask(rasterize_strokes(_add_mirrored_paths(FINGERS), 1), 1) * arms, 0.35)
    drawing.shade_mask(blur_mask(translate_mask(shirt, 0, 5), 4) * np.maximum(arms, jeans), 0.25)
    drawing.fill_mask(shirt, JERSEY, 26)
    drawing.shade_mask(blur_mask(rasterize_strokes(_add_mirrored_paths(SHIRT_FOLDS), 5), 5) * shirt, 0.2)
    drawing.shade_mask(noise * shirt, 0.03)

    drawing.fill_mask(face, SKIN, 13)
    _draw_facial_features(drawing)
    drawing.shade_mask(blur_mask(translate_mask(rasterize_outline(FRINGE), 0, 4), 4) * face, 0.25)
    drawing.fill_mask(rasterize_outline(FRINGE), HAIR)
    hair_highlights = [[(392, 56), (352 - 9 * n, 84 - 3 * n), (316 - 4 * n, 140), (310 - 4 * n, 236)] for n in range(4)]
    drawing.shade_mask(
        blur_mask(rasterize_strokes(_add_mirrored_paths(hair_highlights), 2), 1.6)
        * rasterize_outline(HAIR_BEHIND)
        * np.maximum(1 - face, rasterize_outline(FRINGE)),
        -0.6,
    )
    return drawing.to_image()


def _draw_facial_features(drawing: Drawing) -> None:
    cheeks = rasterize_ellipse(344, 196, 16, 12) + rasterize_ellipse(424, 196, 16, 12)
    drawing.fill_mask(0.22 * blur_mask(cheeks, 7), (214, 104, 96))

    eye: list[Point] = [(341, 160), (341, 160), (350, 153), (361, 153), (369, 162), (369, 162), (356, 165)]
    eye_mask = rasterize_outline(eye) + rasterize_outline(mirror_points(eye))
    drawing.shade_mask(blur_mask(eye_mask, 5), 0.25)
    drawing.fill_mask(eye_mask, (238, 230, 224))
    drawing.fill_mask((rasterize_ellipse(356, 158, 7, 7) + rasterize_ellipse(412, 158, 7, 7)) * eye_mask, HAIR)
    drawing.fill_mask(rasterize_ellipse(354, 156, 1.2, 1.2) + rasterize_ellipse(410, 156, 1.2, 1.2), (255, 255, 255))
    eyelid, eyebrow = [(338, 159), (350, 152), (361, 152), (369, 161)], [(336, 142), (350, 136), (370, 140)]
    drawing.fill_mask(rasterize_strokes(_add_mirrored_paths([eyelid, eyebrow]), 2), HAIR)

    nose_bridge = [(391, 164), (394, 184), (397, 194)]
    drawing.shade_mask(blur_mask(rasterize_strokes([nose_bridge], 3), 3), 0.2)
    nose_tip = [(373, 196), (378, 198), (384, 201), (390, 198), (395, 196)]
    drawing.shade_mask(blur_mask(rasterize_strokes([nose_tip], 2), 1.2), 0.35)

    lips = make_symmetric_outline([(384, 215), (377, 213), (362, 218), (362, 218), (373, 227), (384, 230)])
    drawing.fill_mask(rasterize_outline(lips), (178, 84, 80))
    drawing.shade_mask(blur_mask(rasterize_strokes([[(361, 217), (384, 221), (407, 217)]], 1), 0.7), 0.5)
