"""Make the torso's warp end at the product's hem, and put that hem at a given position on the body."""

from dataclasses import dataclass, replace

import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.tryon.default.inputs import CROP_HEIGHT, CROP_WIDTH, LayoutClass
from dressform.tryon.rules.lower.rows import smoothed
from dressform.tryon.rules.upper_body import UpperBodyInputs
from dressform.tryon.rules.warp_prediction import WarpPrediction
from dressform.tryon.skeleton import ARM_RADIUS

WAIST = (0.5, 0.88)  # of the torso's length: below most prints and above the hem's band, where stretch shows least
SLACK = 0.6  # how much the waist stretches before the whole torso does
LOOSE = (0.9, 1)  # in torso lengths below the neck, from the hem of a top that is tucked in to that of one that is not
SQUASH, GATHER = 0.18, 0.3  # how much shorter the whole front may get, and then its waist
USUAL_EXCESS = (0.06, 0.12)  # of its length; most real loose tops are fitted with less
MAX_TORSO_HEM_POSITION = 1.3  # a lower hem hangs free of the legs, so it is drawn as a skirt
MIN_LOGIT = -20
WAISTBAND_V = 0.8  # the torso coordinate at which an inpainted bottom starts
MIN_MIDRIFF_HEIGHT = 0.08  # in torso lengths; the bottom meets a top that ends nearer to the waistband


@dataclass(frozen=True)
class Front:
    """Heights in the product's frame, from -1 to 1."""

    top: float
    neckline: float
    hem: float

    @classmethod
    def of(cls, torso: Array) -> Front:
        widths = np.count_nonzero(torso > 0.5, axis=1)
        top, hem = int((widths > 0).argmax()), int(np.flatnonzero(widths >= widths.max() / 2)[-1])
        neckline = int((torso[:, CROP_WIDTH // 2] > 0.5).argmax())
        return cls(*(2 * row / CROP_HEIGHT - 1 for row in (top, neckline, hem)))

    def rows(self, fit: WarpPrediction, down: Array) -> Array:
        """The height in the product that each pixel of the torso shows. `down` is the trunk's coordinate."""
        drawn, rows, length = (
            fit.on_torso & (fit.garment_signed_distance > 0),
            fit.sampling_grids[0, 1],
            self.hem - self.top,
        )
        if not drawn.any() or length <= 0 or fit.continues.any() or fit.is_hem_aligned:
            return np.asarray(rows)
        lack = (_at_hem(rows, drawn) - self.hem) / length
        if lack > 0:
            worn, own = _lengthened(lack)
        else:
            loose = float(np.interp(_at_hem(down, drawn), LOOSE, (0, 1)))
            worn, own = _shortened(-lack * loose, (self.neckline - self.top) / length)
        return np.asarray(rows - length * np.interp((rows - self.top) / length, worn, worn - own), np.float32)

    def align_hem(self, upper_body: UpperBodyInputs, warp: WarpPrediction, hem_v: float) -> WarpPrediction:
        """Rescale the torso's sampling grid below the neckline, so that it reaches the product's hem at `hem_v`."""
        grids, length = warp.sampling_grids.copy(), self.hem - self.top
        rows, start = grids[0, 1], min(self.neckline, self.top + 0.4 * length)
        hem_distances = np.abs(_compute_hem_coordinate(upper_body) - hem_v)
        ends = smoothed(np.take_along_axis(rows, hem_distances.argmin(axis=0)[None], axis=0)[0], 4)
        ends = ends.clip(min=start + 0.01)
        # A lengthened top stretches at its waist, and a shortened one is compressed uniformly.
        end = max(float(np.median(ends)), self.hem)
        rows += (rows - start).clip(min=0) * ((end - start) / (ends - start) - 1)
        if length > 0:
            worn, own = _lengthened((end - self.hem) / length)
            rows -= length * np.interp((rows - self.top) / length, worn, worn - own)
        return replace(warp, sampling_grids=grids, is_hem_aligned=True)


def is_below_hips(hem_position: float | None) -> bool:
    return hem_position is not None and hem_position > MAX_TORSO_HEM_POSITION


def cut_at_hem(upper_body: UpperBodyInputs, warp: WarpPrediction, hem_v: float, is_top: bool) -> WarpPrediction:
    """Assign the body to the torso part above `hem_v`, and to the bottom or a cropped top's midriff below it."""
    waistband_v = WAISTBAND_V if is_top and hem_v < WAISTBAND_V - MIN_MIDRIFF_HEIGHT else hem_v
    skin, bottom, torso = warp.layout_logits[[LayoutClass.SKIN, LayoutClass.BOTTOM, LayoutClass.TORSO]]
    is_arm = upper_body.arm_distance < 1.2 * ARM_RADIUS
    body = np.maximum(np.maximum(torso, bottom), np.where(is_arm, MIN_LOGIT, skin))
    coordinate, slope = _compute_hem_coordinate(upper_body), 2 * upper_body.skeleton.torso_length
    below_hem, below_waistband = (slope * (coordinate - v) for v in (hem_v, waistband_v))
    midriff = body + np.minimum(below_hem, -below_waistband).clip(max=0) if waistband_v > hem_v else MIN_LOGIT
    logits, is_cut = warp.layout_logits.copy(), coordinate > 0.5
    for layout_class, values in (
        (LayoutClass.TORSO, body - below_hem.clip(min=0)),
        (LayoutClass.BOTTOM, body + below_waistband.clip(max=0)),
        (LayoutClass.SKIN, np.maximum(midriff, np.where(is_arm, skin, MIN_LOGIT))),
    ):
        logits[layout_class][is_cut] = values[is_cut].clip(min=MIN_LOGIT)
    # The source garment's outline would move the hem onto its own.
    guide = warp.guide and replace(
        warp.guide, trust=warp.guide.trust * smoothstep(coordinate, hem_v - 0.08, hem_v - 0.2)
    )
    return replace(warp, layout_logits=logits, guide=guide)


def _compute_hem_coordinate(upper_body: UpperBodyInputs) -> Array:
    """The torso coordinate v, curved so that its level sets are lower at the front of the body, as a hem is."""
    torso_u, torso_v = upper_body.torso_coordinates
    return np.asarray(torso_v + 0.02 * torso_u.clip(-1, 1) ** 2)


def _at_hem(values: Array, drawn: Array) -> float:
    """Of a map that grows downwards."""
    ends = np.sort(values.max(axis=0, where=drawn, initial=-np.inf)[drawn.any(axis=0)])
    return float(ends[len(ends) * 3 // 4])


def _lengthened(lack: float) -> tuple[Array, Array]:
    """Heights as worn and as in the product, in its lengths. Past its hem it is mirrored, lettering and all."""
    upper, lower = WAIST
    at_waist = min(lack, SLACK * (lower - upper))
    worn = np.array([0, upper, lower + at_waist, 1 + at_waist]) * (1 + lack) / (1 + at_waist)
    return worn, np.array([0, upper, lower, 1])


def _shortened(excess: float, neckline: float) -> tuple[Array, Array]:
    """Likewise, so that a top that hangs loose shows its own hem. Much excess means that it was drawn too tall."""
    own = np.array([min(neckline, WAIST[0] - 0.1), *WAIST, 1])
    evenly = min(np.interp(excess, USUAL_EXCESS, (0, 1)) * excess / (1 - own[0]), SQUASH)
    worn = own - evenly * (own - own[0])
    worn[2:] -= np.clip(worn[3] - 1 + excess, 0, GATHER * (worn[2] - worn[1]))
    return worn, own
