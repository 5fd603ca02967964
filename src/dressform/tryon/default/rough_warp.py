"""What the renderer needs from the stage before it: where the garment goes, approximately, and its pixels."""

from abc import abstractmethod
from typing import NamedTuple

from dressform.arrays import Array
from dressform.imaging.crops import Crop
from dressform.tryon.prediction import LayerPrediction


class RoughMasks(NamedTuple):
    """(H, W) boolean masks in one crop of the person photo."""

    garment: Array  # without the parts that `occluders` hide
    sleeves: Array
    skin: Array  # where the result shows skin, if the photo's pixels are removed there
    clothes: Array  # likewise, of clothes other than the garment
    erased: Array  # the source clothes
    occluders: Array  # what stays in front of the garment, such as hair, hands and bags
    covered: Array  # where skin must never be painted


class RoughWarp(LayerPrediction):
    """A warped garment on a person, with no light on it."""

    @abstractmethod
    def rasterize_masks(self, crop: Crop) -> RoughMasks: ...

    @abstractmethod
    def sample_garment(self, crop: Crop) -> Array:
        """Return the warped garment in `crop`, (H, W, 3) uint8, with its pattern continued past its contour."""

    @abstractmethod
    def check_skin_mask(self, skin_mask: Array, crop: Crop, garment_name: str, person_name: str) -> None:
        """Raise `ExposureError` if painting skin in `skin_mask`, (H, W) in [0, 1] in `crop`, exposes the chest."""
