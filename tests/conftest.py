import json
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from drawn_pairs import draw_person_wearing
from hypothesis import settings
from PIL import Image

from dressform import Studio
from dressform.catalog.worker import WorkerConfig
from dressform.cli import main
from dressform.datasets.listings import read_listing
from dressform.demo.person import draw_person
from dressform.demo.tops import draw_tops
from dressform.imaging.crops import Box, Crop
from dressform.parsing.labels import MIN_KEYPOINT_CONFIDENCE, LipLabel, ParseLabel
from dressform.web.app import create_app
from dressform.web.limits import Limits
from dressform.web.samples import create_demo_samples, create_shop_samples
from dressform.web.server import create_server, format_urls, open_listener
from dressform.web.service import Service

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("DRESSFORM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        reason = f"needs the public data sets in {directory}, or in the directory named by DRESSFORM_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return directory


@pytest.fixture(scope="session")
def studio():
    return Studio()


@pytest.fixture(scope="session")
def person_image():
    return draw_person()


@pytest.fixture(scope="session")
def garment_images():
    return dict(zip(("t-shirt", "long-sleeved", "tank"), draw_tops(), strict=True))


@pytest.fixture(scope="session")
def person(studio, person_image):
    return studio.person(person_image)


@pytest.fixture
def input_paths(tmp_path, person_image, garment_images):
    """The paths of a person photo and a garment photo, the only files in `tmp_path`."""
    paths = tmp_path / "person.jpg", tmp_path / "shirt.jpg"
    for path, pixels in zip(paths, (person_image, garment_images["t-shirt"]), strict=True):
        Image.fromarray(pixels).save(path, quality=95)
    return paths


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRESSFORM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def run_cli():
    """A function that runs the CLI in this process and returns its exit status."""
    return lambda *arguments: main([str(argument) for argument in arguments])


@pytest.fixture(scope="session")
def split_directory(tmp_path_factory, person_image, garment_images):
    """Unannotated pairs: `cloth/NAME.png` is each demo top, and `image/NAME.jpg` the demo person drawn wearing it."""
    directory = tmp_path_factory.mktemp("pairs")
    for name in ("image", "cloth"):
        (directory / name).mkdir()
    for name, garment_image in garment_images.items():
        pixels = draw_person_wearing(person_image, name, garment_image)
        Image.fromarray(pixels).save(directory / "image" / f"{name}.jpg", quality=95, subsampling=0)
        Image.fromarray(garment_image).save(directory / "cloth" / f"{name}.png")
    return directory


@pytest.fixture(scope="session")
def annotation(studio, person, garment_images):
    """The demo person's LIP label map and pose, and the T-shirt's mask, at the images' full size."""
    # Indexed by `ParseLabel`.
    body_labels = [0, LipLabel.HAIR, LipLabel.FACE, LipLabel.LEFT_ARM, LipLabel.RIGHT_ARM]
    lip_labels = np.uint8([*body_labels, 5, 7, LipLabel.PANTS, 6, LipLabel.SCARF, 5])
    parsed, garment = person.parsed, studio.garment(garment_images["t-shirt"]).segmented
    labels = lip_labels[parsed.compute_label_map(Crop.from_scale(Box.from_image(parsed.photo.pixels), 1))]
    pose = np.where(parsed.pose[:, 2:] >= MIN_KEYPOINT_CONFIDENCE, parsed.pose, 0)
    garment_mask = garment.resample_matte(Crop.from_scale(Box.from_image(garment.photo.pixels), 1)) > 0.5
    return labels, pose, garment_mask


@pytest.fixture
def annotated_split(tmp_path, person_image, garment_images, annotation):
    """A split in CP-VTON's layout, with the person `a_0` and the garment `a_1`."""
    directory = tmp_path / "test"
    labels, pose, mask = annotation
    images = {
        "image/a_0.jpg": person_image,
        "image-parse/a_0.png": labels,
        "cloth/a_1.jpg": garment_images["t-shirt"],
        "cloth-mask/a_1.jpg": mask * np.uint8(255),
    }
    for name, pixels in images.items():
        (directory / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(directory / name)
    (directory / "pose").mkdir()
    (directory / "pose/a_0_keypoints.json").write_text(
        json.dumps({"people": [{"pose_keypoints": pose.ravel().tolist()}]})
    )
    (tmp_path / "test_pairs.txt").write_text("a_0.jpg a_1.jpg\n")
    return directory


@pytest.fixture(scope="session")
def get_tiny_settings(tmp_path_factory):
    """A function from a recipe's name to assignments that make it fast. VGG has random weights, not downloaded ones."""
    # Imported here, so that the other tests run without loading PyTorch.
    import torch
    from safetensors.torch import save_file

    from dressform.networks.vgg import Vgg

    torch.manual_seed(0)
    weights_path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file(Vgg("vgg19", ["pool2"]).state_dict(), weights_path)
    perceptual = ["perceptual_layers=1", f"perceptual_weights={weights_path}"]
    baseline = [*perceptual, "design.width=2", "perceptual_crop=32", "learning_rate=0.01", "augment=true"]
    assignments = {
        "cp-vton": [*baseline, "mask_target=warped"],
        "multi-warp": [*baseline, "design.frame_wh=[64, 64]"],
        "shader": [*perceptual, "warm_up_steps=5"],
        "matcher": ["warm_up_steps=5"],
    }
    return lambda recipe_name, *overrides: ["batch_size=2", *assignments.get(recipe_name, []), *overrides]


@pytest.fixture(scope="session")
def parser_examples(tmp_path_factory, studio, person, person_image, garment_images):
    """A data directory for the parser recipe, with one example of each kind."""
    from dressform.training.scenes import Example

    directory = tmp_path_factory.mktemp("examples")
    full_crop = Crop.from_scale(Box.from_image(person_image), 1)
    person_example = Example(person_image, person.parsed.compute_label_map(full_crop), person.parsed.pose)
    for kind in ("studio", "street"):
        person_example.save(directory / kind / "person")
    matte = studio.garment(garment_images["tank"]).segmented.resample_matte(full_crop)
    garment_labels = (matte > 0.5) * np.uint8(ParseLabel.PRODUCT)
    Example(garment_images["tank"], garment_labels, np.zeros((18, 3))).save(directory / "products" / "tank")
    return directory


@pytest.fixture(scope="session")
def host_app():
    """A context manager that serves an app from this process on a free loopback port, and yields its URL."""

    @contextmanager
    def serve_app(app, token=None):
        with open_listener("127.0.0.1", 0) as listener:
            server = create_server(app)
            thread = threading.Thread(target=server.run, args=[[listener]])
            (url,) = format_urls(*listener.getsockname(), token)
            thread.start()
            try:
                yield url
            finally:
                server.should_exit = True
                thread.join()

    return serve_app


@pytest.fixture(scope="session")
def serve_api(host_app, split_directory):
    """Like `host_app`, for the try-on API. It yields the URL and the `Service`."""

    @contextmanager
    def serve_service(token=None, shop=False, **limits):
        listings = [read_listing(split_directory / name) if shop else [] for name in ("cloth", "image")]
        samples = create_demo_samples() | create_shop_samples(*listings, WorkerConfig(split_directory))[0]
        service = Service("default", "cpu", "matcher", samples, Limits(**limits))
        with host_app(create_app(service, token), token) as url:
            yield url, service

    return serve_service


@pytest.fixture
def study_images(tmp_path, monkeypatch):
    """Change to a directory of solid-color images for studies, in which the color identifies each image.

    Red is 0 in a real photo, 100 for system `a` and 200 for system `b`. Green is 4 times the garment's index.
    """
    monkeypatch.chdir(tmp_path)
    for directory, red in (("real/image", 0), ("real/cloth", 255), ("a", 100), ("b", 200)):
        Path(directory).mkdir(parents=True)
        for index in range(60):
            Image.new("RGB", (48, 64 + 64 * (directory == "b")), (red, 4 * index, 0)).save(f"{directory}/{index}.png")
    for name, count in (("few", 3), ("all", 60)):
        Path(f"{name}.txt").write_text("\n".join(f"{index}.png {index}.png" for index in range(count)))
