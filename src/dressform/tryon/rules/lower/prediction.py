"""Paint the lower body: what the old clothes hid first, then the product's own pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from dressform.arrays import Array
from dressform.concurrency import StepRunner, run_sequentially
from dressform.errors import NoPersonError
from dressform.imaging.crops import Box, Crop, get_image_size
from dressform.parsing.labels import ParseLabel
from dressform.tryon.compositing import GainMap, SignedDistanceMask, apply_shadow, blend_in_place, iterate_tiles
from dressform.tryon.default.rough_warp import RoughMasks, RoughWarp
from dressform.tryon.rules.light import compute_fold_strength, compute_gain
from dressform.tryon.rules.lower.garment import LowerGarmentInputs
from dressform.tryon.rules.lower.panels import Panel
from dressform.tryon.rules.lower.underlay import Underlay, edge
from dressform.tryon.rules.textures import sample_texture

HEM_SHADOW = 0.45


@dataclass(frozen=True, eq=False)
class LowerLayerPrediction(RoughWarp):
    underlay: Underlay
    drape: LowerGarmentInputs | None
    panels: list[Panel]
    borrows_folds: bool = False

    @property
    def box(self) -> Box:
        return self._frame.box

    def check_exposure(self, garment_name: str, person_name: str) -> None:
        """The panels always cover the groin, so only the legs' colour can be wanting."""
        if not self.underlay.bare and ((self.underlay.legs > 0) & (self._cloth < -2)).sum() > 99:
            raise NoPersonError(f"{person_name}: no skin is in view to take the tone of bare legs from")

    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        picture = pixels.copy()
        self.composite_body(picture)
        self.composite_garment(picture)
        return picture

    def composite_body(self, picture: Array) -> None:
        underlay, frame, detail = self.underlay, self._frame, self.underlay.stance.detail_crop
        for tile in iterate_tiles(frame.get_mask_box(underlay.gone & (self._cloth < 2.5), margin=2) & self.box):
            blend_in_place(
                picture[tile.box.slices],
                tile.resample_image(underlay.colours, detail),
                tile.resample_image(underlay.erased, detail),
            )
        shadow = self._shadow()
        for tile in iterate_tiles(frame.get_mask_box((shadow < 1) & (self._cloth < 1), margin=1) & self.box):
            gain = 1 + (tile.resample_image(shadow, frame) - 1) * tile.resample_image(underlay.free, detail)
            picture[tile.box.slices] = apply_shadow(picture[tile.box.slices], gain)

    def composite_garment(self, picture: Array, in_front: SignedDistanceMask | None = None) -> None:
        stance, frame = self.underlay.stance, self._frame
        for panel in self.panels:
            assert self.drape is not None
            window, light, folds = (
                frame,
                (panel.light + self.underlay.shade).astype(np.float32),
                np.zeros(1, np.float32),
            )
            if self.borrows_folds:
                window, folds = Crop(frame.box, get_image_size(stance.folds)), stance.folds
            headroom = self.drape.headroom
            gain = GainMap(
                compute_gain(cv2.resize(light, window.size) + compute_fold_strength(headroom) * folds, headroom), window
            )
            for tile in iterate_tiles(frame.get_mask_box(panel.depth > -1) & self.box):
                alpha = edge(panel.depth, frame, tile) * tile.resample_image(self.underlay.free, stance.detail_crop)
                if in_front:
                    for piece in iterate_tiles(in_front.box & tile.box):
                        alpha[piece.box.translate_into(tile.box).slices] *= 1 - in_front.render_alpha(piece)
                blend_in_place(
                    picture[tile.box.slices], gain.apply_gain(self._warped(panel, self.drape, tile), tile), alpha
                )

    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        if self.drape:
            for panel in self.panels:
                yield (
                    self._warped(panel, self.drape, crop),
                    crop.resample_mask((panel.depth + 0.5).clip(0, 1).astype(np.float32), self._frame),
                )

    def get_garment_mask(self, crop: Crop) -> Array:
        return edge(self._cloth, self._frame, crop) * crop.resample_mask(
            self.underlay.free, self.underlay.stance.detail_crop
        )

    def get_erase_mask(self, crop: Crop) -> Array:
        return crop.resample_mask(self.underlay.erased, self.underlay.stance.detail_crop)

    def get_revealed_masks(self, crop: Crop) -> dict[ParseLabel, Array]:
        return {
            ParseLabel.SKIN if self.underlay.bare else ParseLabel.BOTTOM: edge(self.underlay.legs, self._frame, crop)
        }

    def rasterize_masks(self, crop: Crop) -> RoughMasks:
        underlay, empty = self.underlay, np.zeros(crop.size[::-1], bool)
        occluders = crop.resample_mask(1 - underlay.free, underlay.stance.detail_crop) > 0.5
        garment, legs = (
            crop.resample_mask(distance.astype(np.float32), self._frame) > 0
            for distance in (self._cloth, underlay.legs)
        )
        erased = self.get_erase_mask(crop) > 0.5
        skin, clothes = (legs, empty) if underlay.bare else (empty, legs)
        return RoughMasks(garment & ~occluders, empty, skin, clothes, erased, occluders, covered=empty)

    def sample_garment(self, crop: Crop) -> Array:
        assert self.drape is not None
        back, *others = self.panels
        image = self._warped(back, self.drape, crop)
        for panel in others:  # outside both, the nearer panel continues
            alpha = edge(panel.depth - np.minimum(back.depth, 0), self._frame, crop)
            blend_in_place(image, self._warped(panel, self.drape, crop), alpha)
        return image

    def check_skin_mask(self, skin_mask: Array, crop: Crop, garment_name: str, person_name: str) -> None:
        """A bottom leaves the chest as it is."""

    def resample_signed_distance(self, crop: Crop) -> Array:
        """The distance inside the garment's contour, in pixels of the lower body's network crop."""
        return crop.resample_image(self._cloth.astype(np.float32), self._frame)

    @property
    def _frame(self) -> Crop:
        return self.underlay.stance.network_crop

    @cached_property
    def _cloth(self) -> Array:
        return reduce(np.maximum, (panel.depth for panel in self.panels), np.full_like(self.underlay.legs, -9))

    def _shadow(self) -> Array:
        """The gain on the legs under a hem. It is exactly 1 elsewhere."""
        legs = self.underlay.stance.legs
        overhead = np.pad(cv2.blur((self._cloth > 0).astype(np.float32), (3, 7)), ((1, 0), (0, 0)))[:-1]
        on_legs = (self.underlay.legs + 0.5).clip(0, 1) * (legs.rows[:, None] > legs.crotch)
        return np.asarray(1 - HEM_SHADOW * (overhead - 0.01).clip(0, 0.75) * on_legs, np.float32)

    def _warped(self, panel: Panel, drape: LowerGarmentInputs, crop: Crop) -> Array:
        rows = panel.places[:, panel.places.shape[1] // 2, 1]
        shrink = abs(float(rows[-1] - rows[0])) / len(rows) + 1e-6
        texture = drape.textures.select_level(len(drape.matte) / shrink * crop.scale / self._frame.scale)
        places = cv2.transform(
            panel.places, drape.frame.get_transform_to(Crop(drape.frame.box, get_image_size(texture)))
        )
        return sample_texture(texture, places, self._frame, crop)
