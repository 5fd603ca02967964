"""A demo that needs no input files: the real pipeline, run on a procedurally drawn person and tops."""

from PIL import Image

from dressform.demo.drawing import HEIGHT, WIDTH
from dressform.demo.person import draw_person
from dressform.demo.tops import BACKGROUND_COLOR, draw_tops
from dressform.studio import Studio

DOWNSAMPLING_FACTOR = 2


def draw_demo_sheet(studio: Studio) -> Image.Image:
    """Return a sheet with the person, then one column per top: the garment image above its try-on result."""
    person_image, garment_images = draw_person(), draw_tops()
    person = studio.person(person_image)
    sheet = Image.new("RGB", ((1 + len(garment_images)) * WIDTH, HEIGHT + HEIGHT // 2), BACKGROUND_COLOR)
    sheet.paste(Image.fromarray(person_image), (0, HEIGHT // 2))
    for column, garment_image in enumerate(garment_images, start=1):
        sheet.paste(Image.fromarray(garment_image).reduce(2), (column * WIDTH + WIDTH // 4, 0))
        sheet.paste(studio.try_on(person, garment_image).image, (column * WIDTH, HEIGHT // 2))
    return sheet.reduce(DOWNSAMPLING_FACTOR)
