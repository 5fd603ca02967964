"""Architecture hyperparameters of CP-VTON and multi-warp. The field names are stored in model manifests."""

from dataclasses import dataclass
from typing import Literal

CP_VTON_INPUT_SIZE = (192, 256)  # width, height
MAX_INPUT_SIDE = 512
INPUT_SIDE_MULTIPLE = 32


@dataclass(frozen=True)
class CpVtonDesign:
    """Wang et al. 2018. The defaults are the paper's."""

    width: int = 64  # channels of the first layer; the other layers have multiples of it
    variant: Literal["paper", "code"] = "paper"  # the authors' code differs from their paper
    plus: bool = False  # the inputs of CP-VTON+ (Minar et al. 2020)
    warp: Literal["learned", "shape-context"] = "learned"
    synthesis: Literal["composition", "no-mask", "coarse-to-fine"] = "composition"
    grid: int = 5  # control points per side
    align_corners: bool = True

    def __post_init__(self) -> None:
        _check_range("width", self.width, 1, 256)
        _check_range("grid", self.grid, 3, 16)

    @property
    def graph_names(self) -> list[str]:
        warp_graphs = ["person", "product", "warper"] if self.warp == "learned" else []
        return [*warp_graphs, *(["sketcher"] if self.synthesis == "coarse-to-fine" else []), "renderer"]


@dataclass(frozen=True)
class MultiWarpDesign:
    """Li et al. 2020. The defaults are the paper's, where it states them."""

    width: int = 32
    warps: int = 2
    transform: Literal["affine", "tps"] = "affine"
    blended: bool = False  # the U-Net's input is the mean of the warps, not their concatenation
    frame_wh: tuple[int, int] = (512, 512)

    def __post_init__(self) -> None:
        _check_range("width", self.width, 1, 256)
        _check_range("warps", self.warps, 1, 8)
        for side in self.frame_wh:
            _check_range("each side of frame_wh", side, 2 * INPUT_SIDE_MULTIPLE, MAX_INPUT_SIDE)
            if side % INPUT_SIDE_MULTIPLE:
                raise ValueError(f"each side of frame_wh must be a multiple of {INPUT_SIDE_MULTIPLE}, got {side}")
        object.__setattr__(self, "frame_wh", tuple(self.frame_wh))  # JSON stores it as a list


def _check_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise ValueError(f"{name} must be from {minimum} to {maximum}, got {value}")
