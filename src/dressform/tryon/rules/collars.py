"""The inside of a product's collar, which a wearer's neck hides, label and all."""

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.imaging.morphology import dilate_mask

DEEPEST_BACK = 0.16  # of the product's width; the front shows below any lower back neckline
DOUBT = (0.18, 0.32)  # from a neckline that is left as it is to one that is smoothed; an even chance all round is 1
BUSY = (12, 24)  # levels between neighbours, from plain cloth to a pattern


def round_off_doubt(parts: Array, matte: Array) -> None:
    """In place. Unsure where a collar's inside ends, the reader draws a ragged neckline."""
    inside = (matte - parts.sum(axis=0)).clip(0, 1)
    doubt, cloth, smooth = (cv2.blur(one, (13, 13)) for one in (4 * inside * (matte - inside), matte, inside))
    smooth = cv2.blur(smooth / (cloth + 1e-3), (9, 9)) * matte
    parts[0] = (parts[0] + smoothstep(cv2.dilate(doubt, np.ones((13, 13))), *DOUBT) * (inside - smooth)).clip(0, 1)


def find_collar_interior(matte: Array, parts: Array, colours: Array) -> Array:
    """From 0 to 1. Doubt counts towards it on plain cloth, where a sliver would show and filling does not."""
    share, solid = matte - parts.sum(axis=0), matte > 0.5
    _, top, width, _ = cv2.boundingRect(solid.view(np.uint8))
    sure = (share > 0.25) & (solid.argmax(axis=0) < top + DEEPEST_BACK * width)
    generous = np.minimum(12 * share, dilate_mask(sure.astype(np.float32), 2)).clip(0, 1)
    front = dilate_mask((solid & (share < 0.15)).view(np.uint8), -1).astype(np.float32)
    edges = cv2.morphologyEx(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    busy = smoothstep(cv2.blur(edges * front, (13, 13)) / (cv2.blur(front, (13, 13)) + 0.02), *BUSY)
    return np.asarray(generous + busy * (share * sure - generous))
