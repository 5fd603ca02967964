"""Reject a try-on that would inpaint bare skin over the chest or groin."""

from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array, compute_magnitude
from dressform.errors import ExposureError
from dressform.tryon.skeleton import ARM_RADIUS

# In torso coordinates: center u, center v, half-width, half-height.
BREAST_ELLIPSES = ((-0.5, 0.4, 0.25, 0.06), (0.5, 0.4, 0.25, 0.06))
GROIN_ELLIPSE = (0, 1.15, 0.9, 0.25)
MAX_EXPOSED_FRACTION = 0.5  # of a zone's area


@dataclass(frozen=True, eq=False)
class ExposureZones:
    """(H, W) masks in the network crop. The zones are positioned by the pose and exclude what an arm occludes."""

    breasts: tuple[Array, ...]
    groin: Array
    erase_mask: Array

    @classmethod
    def from_torso_coordinates(
        cls, torso_coordinates: tuple[Array, Array], arm_distance: Array, erase_mask: Array
    ) -> ExposureZones:
        torso_u, torso_v = torso_coordinates
        is_visible = arm_distance > 0.8 * ARM_RADIUS

        def rasterize_zone(center_u: float, center_v: float, half_width: float, half_height: float) -> Array:
            radius = compute_magnitude((torso_u - center_u) / half_width, (torso_v - center_v) / half_height)
            return np.asarray((radius < 1) & is_visible)

        breasts = tuple(rasterize_zone(*ellipse) for ellipse in BREAST_ELLIPSES)
        return cls(breasts, rasterize_zone(*GROIN_ELLIPSE), erase_mask)

    def check_mask(self, bottom_mask: Array, mask_name: str) -> None:
        """Raise `ExposureError` if the user's mask erases `bottom_mask` at the groin, which a top does not cover."""
        if self._is_exposed(self.groin, bottom_mask):
            raise ExposureError(
                f"{mask_name}: this mask removes the clothing over the groin, which a top does not cover"
            )

    def check_coverage(self, uncovered_mask: Array, garment_name: str, person_name: str) -> None:
        """Raise `ExposureError` if `uncovered_mask` exposes the chest. Skin is never inpainted at the groin."""
        if any(self._is_exposed(zone, uncovered_mask) for zone in self.breasts):
            raise ExposureError(f"{garment_name}: this garment would leave the chest bare in {person_name}")

    def _is_exposed(self, zone: Array, mask: Array) -> bool:
        exposed_area = (mask[zone] * self.erase_mask[zone]).sum()
        return bool(exposed_area > MAX_EXPOSED_FRACTION * np.count_nonzero(zone) + 2)
