"""Map Clothing Co-Parsing's 59 labels to the parser's."""

from pathlib import Path

import numpy as np

from dressform.arrays import Array
from dressform.parsing.labels import FineLabel

LABEL_NAMES = {
    FineLabel.BACKGROUND: "null",
    FineLabel.HAIR: "hair",
    FineLabel.SKIN: "skin",
    FineLabel.HANDS: "gloves ring",
    FineLabel.FACE: "glasses sunglasses",
    FineLabel.TOP: "blouse bodysuit bra hoodie intimate jumper shirt sweater sweatshirt swimwear t-shirt tie top",
    FineLabel.OUTERWEAR: "blazer cape cardigan coat jacket suit vest",
    FineLabel.BOTTOM: "jeans leggings panties pants shorts skirt stockings tights",
    FineLabel.DRESS: "dress romper",
    FineLabel.SHOES: "boots clogs flats heels loafers pumps sandals shoes sneakers socks wedges",
    FineLabel.BAG: "bag purse wallet",
    FineLabel.JEWELRY: "bracelet earrings necklace watch",
    FineLabel.BELT: "belt",
}


def read_label_lookup(names_path: Path) -> Array:
    """Return the `FineLabel` of each label in the data set's list of names."""
    label_by_name = {name: label for label, names in LABEL_NAMES.items() for name in names.split()}
    return np.array([label_by_name.get(name, FineLabel.OTHER) for name in names_path.read_text().split()], np.uint8)
