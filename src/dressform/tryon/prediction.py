"""The options that every try-on model takes, and the interface of the prediction that it returns.

A method that takes a `crop` of the person photo returns arrays of that crop's size. Masks are (H, W) in [0, 1].
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from dressform.arrays import Array
from dressform.concurrency import StepRunner, run_sequentially
from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import ParseLabel
from dressform.tryon.rules.upper_body import UpperBodyInputs


@dataclass(frozen=True)
class TryOnOptions:
    tuck: bool = False  # draw the bottom over the top's hem
    closed: bool = False  # draw outerwear with a closed front, even over a visible top


class LayerPrediction(ABC):
    """The prediction for one garment on one person, not yet composited."""

    @property
    @abstractmethod
    def box(self) -> Box:
        """The bounding box, in photo pixels, of the region that compositing may change."""

    @abstractmethod
    def check_exposure(self, garment_name: str, person_name: str) -> None:
        """Raise `ExposureError`, which cites both names, if this layer would expose the chest or groin."""

    @abstractmethod
    def composite_image(self, pixels: Array, run_steps: StepRunner = run_sequentially) -> Array:
        """Return a copy of the person photo `pixels`, (H, W, 3) uint8 sRGB, with this layer blended in.

        Independent steps are passed to `run_steps`, so the caller decides whether they run concurrently.
        """

    @abstractmethod
    def iterate_warps(self, crop: Crop) -> Iterator[tuple[Array, Array]]:
        """Yield the (H, W, 3) uint8 image and the alpha mask of each warp, before occlusion."""

    @abstractmethod
    def get_garment_mask(self, crop: Crop) -> Array:
        """Return the mask of the new garment's visible pixels."""

    @abstractmethod
    def get_erase_mask(self, crop: Crop) -> Array:
        """Return the mask of the source clothing that is erased."""

    def get_revealed_masks(self, crop: Crop) -> dict[ParseLabel, Array]:
        """Return a mask for each label that is inpainted in the erased region. The remainder is background."""
        return {}


@dataclass(frozen=True, eq=False)
class UpperLayerPrediction(LayerPrediction):
    upper_body: UpperBodyInputs

    @property
    @abstractmethod
    def uncovered_mask(self) -> Array:
        """The mask, in `upper_body.network_crop`, of the skin that the new garment leaves uncovered."""

    @abstractmethod
    def get_amodal_mask(self, crop: Crop) -> Array:
        """Return the mask of the new garment, including the parts that hair and hands occlude."""

    @property
    def box(self) -> Box:
        return self.upper_body.network_crop.box

    def check_exposure(self, garment_name: str, person_name: str) -> None:
        self.upper_body.exposure_zones.check_coverage(self.uncovered_mask, garment_name, person_name)

    def get_garment_mask(self, crop: Crop) -> Array:
        return self.get_amodal_mask(crop) * self.upper_body.resample_editable_mask(crop)

    def get_erase_mask(self, crop: Crop) -> Array:
        return self.upper_body.resample_erase_mask(crop)
