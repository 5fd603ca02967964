"""The screener's input format and classes."""

from enum import IntEnum, StrEnum

from dressform.parsing.labels import Category, GarmentClass

ARCHITECTURE = "screener"
INPUT_SIZE = 160, 224  # width, height


class Content(IntEnum):
    """What a garment photo shows."""

    UNWORN = 0  # a garment that is flat, hanging or on a ghost mannequin
    WORN = 1
    DETAIL = 2  # a close-up of part of a garment
    NON_GARMENT = 3
    OVERLAPPING = 4  # several unworn garments that cover each other


class Subtype(StrEnum):
    """The garment subtypes of the public API, in the order of the screener's outputs."""

    T_SHIRT = "t-shirt"
    TANK_TOP = "tank top"  # any sleeveless top
    LONG_SLEEVED_TOP = "long-sleeved top"
    SHIRT = "shirt"  # or a blouse
    POLO_SHIRT = "polo shirt"
    SWEATER = "sweater"  # or a sweatshirt
    HOODIE = "hoodie"
    BLAZER = "blazer"
    JACKET = "jacket"
    COAT = "coat"
    DRESS = "dress"
    TROUSERS = "trousers"
    SHORTS = "shorts"
    SKIRT = "skirt"

    @property
    def garment_class(self) -> GarmentClass:
        match self:
            case Subtype.BLAZER | Subtype.JACKET | Subtype.COAT:
                return GarmentClass.OUTERWEAR
            case Subtype.DRESS:
                return GarmentClass.DRESS
            case Subtype.TROUSERS | Subtype.SHORTS:
                return GarmentClass.TROUSERS
            case Subtype.SKIRT:
                return GarmentClass.SKIRT
            case _:
                return GarmentClass.TOP

    @property
    def category(self) -> Category:
        return self.garment_class.category


PREPROCESSING = {
    "input": "upright sRGB bytes, height x width x 3, stretched to input_size; the graph normalises them",
    "input_size": list(INPUT_SIZE),
    "contents": [content.name.lower() for content in Content],
    "categories": [category.value for category in Category],
    "subtypes": [subtype.value for subtype in Subtype],
}
