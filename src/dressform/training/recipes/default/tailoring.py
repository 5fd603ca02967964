"""Estimate the `Tailoring` parameters from real pairs of bottoms."""

from dataclasses import astuple, fields

import numpy as np

from dressform.arrays import Array
from dressform.errors import NoPersonError
from dressform.parsing.garment import SegmentedGarment
from dressform.parsing.labels import GarmentClass
from dressform.parsing.person import ParsedPerson
from dressform.tryon.rules.lower.body import prepare_lower_body
from dressform.tryon.rules.lower.garment import measure_trousers, prepare_lower_garment
from dressform.tryon.rules.lower.panels import SAG, Tailoring, measure_skirt_waist, measure_trouser_hips

PRIOR_PAIR_COUNT = 3  # the weight of the prior value, in pairs, so that one outlier cannot set the median


def measure_tailoring(parsed_person: ParsedPerson, segmented_garment: SegmentedGarment) -> Array:
    """Return the value of each `Tailoring` field that reproduces this pair, or NaN where it is undetermined."""
    lower_body = prepare_lower_body(parsed_person)
    garment = prepare_lower_garment(segmented_garment)
    legs = lower_body.legs
    source_garment_mask = lower_body.network_crop.resample_image(lower_body.bottoms, lower_body.detail_crop) > 0.5
    rows = np.flatnonzero(source_garment_mask.sum(axis=1) > 0.12 * legs.torso_length)
    if not len(rows) or (hem := rows[-1] - 0.5 * SAG * legs.torso_length) <= legs.crotch:
        raise NoPersonError(f"{parsed_person.photo.name}: no bottom found on the person")
    # The length is uninformative if the hem is at the ankle, where all long garments end, or at the photo's edge.
    valid_factor = (
        1 if hem < min(legs.joints[:, 2, 1].mean() - 0.2 * legs.torso_length, len(source_garment_mask) - 4) else np.nan
    )
    if segmented_garment.garment_class == GarmentClass.SKIRT:
        scale = (hem - lower_body.waist) / (garment.hem - garment.top)
        return np.array([np.nan, valid_factor * scale * measure_skirt_waist(garment) / legs.torso_length])
    trousers = measure_trousers(garment)
    scale = (hem - legs.crotch) / (trousers.hems.mean() - trousers.crotch)
    return np.array([valid_factor * scale * measure_trouser_hips(trousers) / legs.torso_length, np.nan])


def fit_tailoring(prior: Tailoring, measurements: list[Array]) -> Tailoring:
    table = np.reshape([*measurements, *[astuple(prior)] * PRIOR_PAIR_COUNT], (-1, len(fields(Tailoring))))
    return Tailoring(*np.nanmedian(table, axis=0).round(3).tolist())
