"""Everything about a try-on that depends on the person alone, worked out once."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from dressform.arrays import Array, smoothstep
from dressform.concurrency import LazyValue
from dressform.errors import NoPersonError, PhotoError
from dressform.imaging.crops import Box, Crop, resize_image
from dressform.imaging.morphology import dilate_mask, multiply_masks, to_uint8_mask
from dressform.imaging.reading import Photo
from dressform.parsing.labels import ParseLabel
from dressform.parsing.person import ParsedPerson
from dressform.tryon.default.inputs import COORDINATE_GRID, FINE_CROP_SIZE, build_person_inputs, compute_person_crop
from dressform.tryon.exposure import ExposureZones
from dressform.tryon.rules.erasing import DETAIL, Margins, erasure, masks
from dressform.tryon.rules.inpainting_sources import InpaintingSources, Swatches
from dressform.tryon.rules.outlines import SourceOutline
from dressform.tryon.rules.priors import Priors
from dressform.tryon.rules.regions import Region, RegionMap
from dressform.tryon.skeleton import ARM_RADIUS, BodyCoordinates, Skeleton

HIP_HEM = 1.13  # torso lengths below the neck
BARE_ELBOW = 30  # frame pixels


@dataclass(frozen=True, eq=False)
class UpperBodyInputs:
    network_crop: Crop
    inputs: tuple[Array, Array, Array]
    priors: Priors
    outline: SourceOutline | None
    exposure_zones: ExposureZones
    inpainting_sources: LazyValue[InpaintingSources]  # which the fitter does not need
    detail_crop: Crop  # where `erased` and `free` lie
    erase_mask: Array  # 255 on what is replaced
    editable_mask: Array  # 255 where the new top may be drawn, 0 on what stays in front
    from_mask: bool  # the user chose what is replaced
    skeleton: Skeleton  # in the frame
    torso_coordinates: tuple[Array, Array]  # its coordinates, likewise
    arm_distance: Array
    old_cuffs: Array | None  # 1 beside the upper arms, if short old sleeves may have left a corner there
    inner: Array  # in the frame, 1 on clothes that could stay on under a new coat
    has_tails: bool  # the old top is a long coat

    def resample_erase_mask(self, view: Crop) -> Array:
        return np.asarray(view.resample_mask(self.erase_mask, self.detail_crop) / np.float32(255))

    def resample_editable_mask(self, view: Crop) -> Array:
        return np.asarray(view.resample_mask(self.editable_mask, self.detail_crop) / np.float32(255))

    @cached_property
    def arms(self) -> list[tuple[Array, Array]]:
        return list(map(self.skeleton.compute_body_coordinates(COORDINATE_GRID).get_arm_coordinates, (0, 1)))

    def get_inputs_for_cut(
        self, hem_v: float | None, long_sleeved: bool
    ) -> tuple[tuple[Array, ...], SourceOutline | None]:
        """`inputs` and `outline` for an old top cut like this, since a new one gets much the same hem and shoulders."""
        ((body, head, held, bottom), *pose), outline = self.inputs, self.outline
        if hem_v is not None:
            above = smoothstep(self.torso_coordinates[1], hem_v + 0.02, hem_v - 0.02)
            moved = bottom * above - body * (1 - above) * (self.arm_distance > 1.5 * ARM_RADIUS)
            body, bottom = body + moved, bottom - moved
        if long_sleeved and self.old_cuffs is not None:
            smooth = smoothstep(cv2.blur(cv2.blur(body, (5, 19)), (5, 19)), 0.42, 0.62)
            smooth = smooth.clip(body * (1 - self.exposure_zones.erase_mask), 1 - head - held - bottom)
            body = body + self.old_cuffs * (smooth - body)
            outline = outline and replace(outline, trust=outline.trust * (1 - self.old_cuffs))
        return (np.array([body, head, held, bottom]), *pose), outline

    @cached_property
    def limited_to_hips(self) -> UpperBodyInputs:
        """Further down, all but the arms is left for the lower body's painting."""
        arms = smoothstep(self.arm_distance, 2 * ARM_RADIUS, 1.6 * ARM_RADIUS)
        ours = np.maximum(smoothstep(self.torso_coordinates[1], HIP_HEM + 0.04, HIP_HEM), arms)
        return replace(
            self,
            erase_mask=multiply_masks(
                self.erase_mask, self.detail_crop.resample_image(to_uint8_mask(ours), self.network_crop)
            ),
        )


def prepare_upper_body(figure: ParsedPerson, mask: Photo | None = None, confine: bool = True) -> UpperBodyInputs:
    """`mask` is white on the old top. With `confine`, nothing outside it may change."""
    pixels, skeleton = figure.photo.pixels, Skeleton.from_parsed_person(figure)
    parsed = RegionMap.from_parsed_person(figure, skeleton)
    regions = parsed if mask is None else parsed.replacing(_white(mask, parsed.crop))
    frame = compute_person_crop(skeleton, regions)
    fine, skeleton = Crop(frame.box, FINE_CROP_SIZE), skeleton.transform_points(frame.transform_from_photo)
    detail = Crop.from_scale(frame.box & Box.from_image(pixels), min(1, DETAIL * frame.scale))
    image, body, shares = (
        detail.extract_image(pixels),
        skeleton.compute_body_coordinates(COORDINATE_GRID),
        regions.resample_probabilities(frame),
    )
    # The old top is erased with a margin, so half the detail will do for its outline.
    rough = Crop.from_scale(detail.box, detail.scale / 2) if detail.scale > DETAIL / 2 * frame.scale else detail
    rough_image, in_front = resize_image(image, rough.size), regions.in_front(detail, image)

    if mask is None:
        worn = regions.compute_matte(rough, rough_image, Region.SOURCE_GARMENT)
        worn_small = _in_frame(worn, rough, frame)
        outline = SourceOutline.of(worn_small, shares, body)
        margins = Margins.of(worn_small, shares, body, outline.arms)
        gone, fading = (detail.resample_image(one, rough) for one in erasure(worn, rough, margins, frame))
        erased, free = masks(gone, fading, in_front)
    else:
        erased, outline = to_uint8_mask(_white(mask, detail)), None
        free = erased if confine else np.maximum(~in_front, erased)
        if not erased.any():
            raise PhotoError(f"{mask.name}: the mask has no white on the upper body, so nothing would be replaced")
    erased_small, index = _in_frame(erased, detail, frame) / np.float32(255), regions.compute_index_map(fine)
    zones = ExposureZones.from_torso_coordinates(body.torso_coordinates, body.arm_distance, erased_small)
    if mask is not None:
        zones.check_mask(parsed.resample_probability(frame, Region.BOTTOM), mask.name)

    swatches = Swatches.of(figure, frame, shares, erased_small)
    if not (swatches.bare.any() or swatches.face.any()):
        raise NoPersonError(f"{figure.photo.name}: no face, arm or hand is in view to take the skin tone from")
    inner, has_tails = _layers(figure, frame, body, erased_small)
    return UpperBodyInputs(
        network_crop=frame,
        inputs=build_person_inputs(index, skeleton),
        priors=Priors.of(shares, body, zones, outline.arms if outline else 0),
        outline=outline,
        exposure_zones=zones,
        inpainting_sources=LazyValue(
            partial(
                InpaintingSources.of,
                figure,
                frame,
                detail,
                swatches,
                index[::2, ::2] == Region.SOURCE_GARMENT,
                skeleton.torso_length,
            )
        ),
        detail_crop=detail,
        erase_mask=erased,
        editable_mask=free,
        from_mask=mask is not None,
        skeleton=skeleton,
        torso_coordinates=body.torso_coordinates,
        arm_distance=body.arm_distance,
        old_cuffs=_old_cuffs(body, swatches.bare),
        inner=inner,
        has_tails=has_tails,
    )


def _white(mask: Photo, window: Crop) -> Array:
    white = window.extract_image(cv2.extractChannel(mask.pixels, 1)) > 127
    return np.asarray(white if mask.alpha is None else white & (window.extract_image(mask.alpha) > 127), np.float32)


def _in_frame(image: Array, detail: Crop, frame: Crop) -> Array:
    small = Crop.from_scale(detail.box, frame.scale)
    return frame.resample_image(resize_image(image, small.size), small)


def _old_cuffs(body: BodyCoordinates, bare: Array) -> Array | None:
    elbows = ((distance < ARM_RADIUS) & (along > 0.8) for (along, _, distance), _ in body.bone_coordinates)
    if not any(np.count_nonzero(elbow & bare) > BARE_ELBOW for elbow in elbows):
        return None
    across, down = body.torso_coordinates
    beside = smoothstep(np.abs(across), 0.85, 1) * smoothstep(np.abs(down - 0.38), 0.31, 0.18)
    return np.asarray(beside * smoothstep(body.arm_distance, 2.6 * ARM_RADIUS, 2 * ARM_RADIUS))


def _layers(figure: ParsedPerson, frame: Crop, body: BodyCoordinates, erased: Array) -> tuple[Array, bool]:
    """`Canvas.inner` and `Canvas.has_tails`."""
    if figure.label_probabilities[ParseLabel.OUTERWEAR].max() < 0.5:
        return np.ones_like(erased), False
    coat, (across, down) = figure.resample_probability([ParseLabel.OUTERWEAR], frame), body.torso_coordinates
    on_chest = erased * (down < 0.8)
    if (coat * on_chest).sum() < 0.25 * on_chest.sum():  # a patch that the parser mistook
        return np.ones_like(erased), False
    tails = (coat > 0.5) & (down > 1.3) & (np.abs(across) < 1.6)
    return (1 - 2 * dilate_mask(coat, 1)).clip(0, 1) * (np.abs(across) < 0.7), bool(
        tails.sum() > 0.04 * body.skeleton.torso_length**2
    )
