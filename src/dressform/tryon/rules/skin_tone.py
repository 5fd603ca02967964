"""The colour of a person's skin where the photo does not show it."""

from dataclasses import dataclass

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.imaging.matting import inpaint_smooth, sample_colors
from dressform.tryon.default.inputs import GAIN_OFFSET_UINT8

# An arm's mean colour for the lit side of each sign, and how far each counts. Fitted to 1,264 studio and street photos.
PER_FACE, PER_HAND, PER_SKIN = np.array([(0.969, 0.966, 0.943), (1.001, 1.012, 0.98), (0.96, 0.95, 0.94)])
FACE_SHARE = 0.45
DARK_ARM = np.array([1, 0.96, 0.96])  # without it, a dark arm comes out greyer than it is
TELLING_AREA = 0.04  # square torso lengths of bare arm or neck that say as much as face and hands do
JOIN = 0.12  # torso lengths over which painted skin eases into the real


def lit_side(skin: Array) -> Array:
    """The middle of the lighter half of (N, 3) colours: shadows, lips and brows are darker."""
    return np.asarray(skin[np.argsort(skin.sum(axis=1))[len(skin) * 2 // 5 : len(skin) * 9 // 10 + 1]].mean(axis=0))


@dataclass(frozen=True, eq=False)
class SkinToneMap:
    """Maps in the frame. Colours here have `LIFT` added."""

    colours: Array
    bare: Array  # true on real skin
    face: Array
    tone: Array  # of an arm, going by face and hands
    doubt: Array  # how far that counts, against the nearest real skin
    tints: Array  # (3, H, W): `colours` as log gains on the tone
    lightness: Array  # their log, over all channels

    @classmethod
    def from_masks(cls, colours: Array, skin: Array, hands: Array, face: Array, unit: float) -> SkinToneMap | None:
        """From the photo and three boolean masks. None if all are empty."""
        colours, bare = colours + np.float32(GAIN_OFFSET_UINT8), skin | hands
        signs = [(face, PER_FACE, FACE_SHARE), (hands, PER_HAND, 1 - FACE_SHARE), (skin, PER_SKIN, 0.01)]
        tones = [(ratio * lit_side(sample_colors(colours, mask)), share) for mask, ratio, share in signs if mask.any()]
        if not tones:
            return None
        # The lighter sign counts for more: a hat, a beard or sunglasses darken a face, and a pocket a hand.
        tone = np.average(
            [tone for tone, _ in tones], axis=0, weights=[share * tone.mean() ** 2 for tone, share in tones]
        )
        tone *= DARK_ARM ** np.interp(tone.mean() - GAIN_OFFSET_UINT8, (120, 190), (1, 0))
        distance = cv2.distanceTransform((~bare).view(np.uint8), cv2.DIST_L2, 3).clip(max=2 * JOIN * unit)
        doubt = distance / np.float32(2 * JOIN * unit * (1 + (skin.sum() / (TELLING_AREA * unit**2)) ** 2))
        tints = np.array(cv2.split(cv2.log(colours))) - _as_log_maps(tone)
        return cls(colours, bare, face, tone, doubt, tints, cv2.log(cv2.transform(colours, np.ones((1, 3)))))

    def lit(self, light: Array) -> Array:
        """(H, W, 3) colours from (3, H, W) log gains on the tone, which meet the real skin without a step."""
        far = cv2.exp(cv2.merge(list(light + _as_log_maps(self.tone))))
        near = far * inpaint_smooth(self.colours / far, self.bare)
        return np.asarray(cv2.blendLinear(far, near, self.doubt, 1 - self.doubt) - GAIN_OFFSET_UINT8)


def _as_log_maps(colour: Array) -> Array:
    return np.asarray(np.log(colour), np.float32)[:, None, None]
