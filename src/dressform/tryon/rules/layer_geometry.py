"""The geometry rules that the default predictor applies before, between and after its networks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dressform.arrays import Array
from dressform.errors import LengthError, NoPersonError
from dressform.models.session import TypedGraph
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import GarmentClass, has_shoulders
from dressform.parsing.lengths import HEM_POSITIONS, Length, locate_hem
from dressform.tryon.default.graph_outputs import GarmentEncoderOutputs, WarpOutputs
from dressform.tryon.person import PreprocessedPerson
from dressform.tryon.prediction import TryOnOptions
from dressform.tryon.predictor import Precompute
from dressform.tryon.rules import outerwear
from dressform.tryon.rules.hems import WAISTBAND_V, cut_at_hem, is_below_hips
from dressform.tryon.rules.layer_prediction import PartWarpLayerPrediction
from dressform.tryon.rules.light import ShadingMaps
from dressform.tryon.rules.lower.garment import LowerGarmentInputs, Trousers, measure_trousers, prepare_lower_garment
from dressform.tryon.rules.lower.panels import Tailoring, build_skirt_panel, build_trouser_panels
from dressform.tryon.rules.lower.prediction import LowerLayerPrediction
from dressform.tryon.rules.lower.underlay import EraseMode, Underlay
from dressform.tryon.rules.openings import align_openings
from dressform.tryon.rules.outlines import SourceOutline
from dressform.tryon.rules.styling import extract_bodice, normalize_garment
from dressform.tryon.rules.upper_body import HIP_HEM, UpperBodyInputs
from dressform.tryon.rules.upper_garment import UpperGarmentInputs, prepare_upper_garment
from dressform.tryon.rules.warp_prediction import WarpPrediction


@dataclass(frozen=True, eq=False)
class PartWarpGarmentInputs:
    """A preprocessed garment, split at the hips. A dress or a long coat has both `upper` and `lower`."""

    garment_class: GarmentClass
    upper: UpperGarmentInputs | None = None
    lower: LowerGarmentInputs | None = None
    trousers: Trousers | None = None
    hem_position: float | None = None  # see `parsing.lengths`
    requested_length: Length | None = None


@dataclass(frozen=True, eq=False)
class UpperGeometry:
    """The warp network's output after the geometry rules."""

    upper_body: UpperBodyInputs  # with the editable region that this garment needs
    garment: UpperGarmentInputs
    warp: WarpPrediction
    uncut_warp: WarpPrediction  # before the waist seam and the front opening are applied
    skirt: LowerGarmentInputs | None  # the part below the waist seam, if it is drawn
    opening_width: float
    is_dress: bool
    hem_position: float | None


def precompute_person_inputs(person: PreprocessedPerson, precompute: Precompute) -> None:
    """Evaluate the cached properties of `person` that `precompute` selects."""
    if precompute is Precompute.COMMON:
        with suppress(NoPersonError):  # raised again if an upper-body garment follows
            _ = person.upper_body
    elif precompute is Precompute.ALL:
        if has_shoulders(person.parsed.pose):
            person.upper_body.inpainting_sources()
        if person.has_visible_legs and person.has_visible_hips:
            for mode in (EraseMode.BOTTOM, EraseMode.DRESS, EraseMode.TAILS):
                person.get_underlay(mode)


def split_and_encode_garment(
    garment: SegmentedGarment, encoder: TypedGraph[GarmentEncoderOutputs]
) -> PartWarpGarmentInputs:
    """Split `garment` at the hips, and run `encoder` on the upper part if there is one."""
    garment_class, hem_position = garment.garment_class, garment.hem_position
    if garment_class in (GarmentClass.TROUSERS, GarmentClass.SKIRT):
        lower = prepare_lower_garment(garment)
        trousers = measure_trousers(lower) if garment_class == GarmentClass.TROUSERS else None
        return PartWarpGarmentInputs(garment_class, None, lower, trousers, hem_position, garment.requested_length)
    garment = normalize_garment(garment)
    bodice = extract_bodice(garment)
    is_long = bodice is not None if hem_position is None else is_below_hips(hem_position)
    has_skirt = is_long or garment_class == GarmentClass.DRESS
    upper = prepare_upper_garment(bodice or garment, encoder)
    return PartWarpGarmentInputs(
        garment_class,
        upper,
        prepare_lower_garment(garment) if has_skirt else None,
        None,
        hem_position,
        garment.requested_length,
    )


def select_person_inputs(
    upper_body: UpperBodyInputs, garment: PartWarpGarmentInputs
) -> tuple[tuple[Array, ...], SourceOutline | None]:
    """Return the warp network's person inputs, and the source garment's outline if it is to guide the new one."""
    assert garment.upper is not None
    # A top inherits the source garment's hem, unless that is an open jacket's.
    keeps_hem = garment.garment_class == GarmentClass.TOP and (upper_body.from_mask or upper_body.inner.all())
    hem_v = None if keeps_hem else HIP_HEM
    if garment.hem_position is not None:
        hem_v = HIP_HEM if garment.lower else max(locate_hem(garment.hem_position), WAISTBAND_V)
    inputs, source_outline = upper_body.get_inputs_for_cut(hem_v, garment.upper.is_long_sleeved)
    return inputs, None if garment.lower else source_outline


def refine_warp(
    person: PreprocessedPerson,
    garment: PartWarpGarmentInputs,
    outputs: WarpOutputs,
    source_outline: SourceOutline | None,
    options: TryOnOptions,
) -> UpperGeometry:
    """Apply the layout priors, then align the neckline and cuffs, cut at the waist seam and open the front."""
    assert garment.upper is not None
    upper_body, is_dress = person.upper_body, garment.garment_class == GarmentClass.DRESS
    if garment.requested_length:
        _check_hem_is_drawable(person, garment.requested_length)
    part_masks = outputs.warped_part_masks
    layout_logits = upper_body.priors.apply_priors(outputs.layout_logits, part_masks)
    warp = uncut_warp = WarpPrediction(
        outputs.sampling_grids, layout_logits, outputs.log_gains, part_masks, guide=source_outline
    )
    if source_outline and garment.garment_class == GarmentClass.TOP:
        warp = align_openings(warp, source_outline, upper_body.torso_coordinates)

    # A coat's skirt, unlike a dress's, can be omitted from a photo that ends above it.
    skirt = garment.lower if garment.lower and (is_dress or person.has_visible_hips) else None
    if skirt:
        if garment.hem_position is not None and not is_dress:
            warp = uncut_warp = garment.upper.front.align_hem(upper_body, warp, HIP_HEM)
        warp = outerwear.cut_at_seam(upper_body, warp)
    elif garment.hem_position is not None and not garment.lower:
        hem_v = locate_hem(garment.hem_position)
        warp = garment.upper.front.align_hem(upper_body, warp, hem_v)
        warp = cut_at_hem(upper_body, warp, hem_v, garment.garment_class == GarmentClass.TOP)
    if is_dress or _should_erase_tails(person):
        upper_body = upper_body.limited_to_hips
    opening_width = 0.0
    if garment.garment_class == GarmentClass.OUTERWEAR:
        opening_width = 0 if options.closed else outerwear.find_widest_opening(upper_body)
        upper_body, warp = outerwear.keep_inner_top(upper_body, warp, opening_width)
    return UpperGeometry(
        upper_body, garment.upper, warp, uncut_warp, skirt, opening_width, is_dress, garment.hem_position
    )


def build_upper_layer(
    person: PreprocessedPerson, geometry: UpperGeometry, get_shading: Callable[[], ShadingMaps]
) -> PartWarpLayerPrediction:
    """Add the skirt of a dress or coat, and erase any part of the source garment that hangs below the hips."""
    lower = None
    if geometry.skirt or _should_erase_tails(person):
        panels = []
        if geometry.skirt:
            panels.append(
                outerwear.build_skirt_below_bodice(
                    geometry.upper_body,
                    geometry.uncut_warp,
                    get_shading(),
                    geometry.garment.network_crop,
                    person.lower_body,
                    geometry.skirt,
                    geometry.opening_width,
                    geometry.is_dress,
                    geometry.hem_position,
                )
            )
        underlay = _get_underlay(
            person, EraseMode.DRESS if geometry.is_dress else EraseMode.TAILS, geometry.hem_position
        )
        lower = LowerLayerPrediction(underlay, geometry.skirt, panels, person.lower_body.wears_skirt)
    return PartWarpLayerPrediction(geometry.upper_body, geometry.garment, geometry.warp, get_shading, lower)


def build_lower_layer(
    person: PreprocessedPerson, garment: PartWarpGarmentInputs, options: TryOnOptions, tailoring: Tailoring
) -> LowerLayerPrediction:
    """Warp trousers or a skirt onto the legs. No network is involved."""
    assert garment.lower is not None
    lower_body = person.lower_body
    if garment.trousers:
        panels = build_trouser_panels(lower_body, garment.trousers, tailoring, garment.hem_position)
    else:
        panels = [build_skirt_panel(lower_body, garment.lower, tailoring, garment.hem_position)]
    underlay = _get_underlay(person, EraseMode.TUCKED if options.tuck else EraseMode.BOTTOM, garment.hem_position)
    is_same_class = lower_body.wears_skirt == (garment.trousers is None)
    return LowerLayerPrediction(underlay, garment.lower, panels, is_same_class)


def _check_hem_is_drawable(person: PreprocessedPerson, length: Length) -> None:
    """Raise if the pose or a confining mask would end an upper-body garment above `length`, within the photo."""
    upper_body, hem_position = person.upper_body, HEM_POSITIONS[length]
    torso_u, torso_v = upper_body.torso_coordinates
    near_hem = (np.abs(torso_v - min(locate_hem(hem_position), HIP_HEM) + 0.03) < 0.03) & (np.abs(torso_u) < 0.6)
    in_photo = upper_body.network_crop.resample_mask(np.ones_like(upper_body.editable_mask), upper_body.detail_crop)
    if not in_photo[near_hem].all():
        return
    if is_below_hips(hem_position):
        _ = person.lower_body  # raises the error that `has_visible_hips` suppresses
    elif (
        person.mask
        and person.confine
        and not upper_body.resample_editable_mask(upper_body.network_crop)[near_hem].any()
    ):
        raise LengthError(
            f"{person.mask.name}: the mask ends above the length '{length}'; extend it or omit the length"
        )


def _get_underlay(person: PreprocessedPerson, mode: EraseMode, hem_position: float | None) -> Underlay:
    underlay = person.get_underlay(mode)
    reaches_shoes = hem_position is not None and hem_position > HEM_POSITIONS[Length.CALF]
    return underlay.allow_covering_shoes() if reaches_shoes else underlay


def _should_erase_tails(person: PreprocessedPerson) -> bool:
    return person.upper_body.has_tails and person.has_visible_hips
