"""The networks here nest their modules as the CP-VTON authors' checkpoints do, so that the state keys are the same."""

import io
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from dressform.datasets.annotations import Annotations
from dressform.errors import ModelError
from dressform.imaging.crops import Box, Crop
from dressform.metrics.pretrained import load_tensors
from dressform.networks import hub
from dressform.networks.warps import ThinPlateSplineWarp
from dressform.tryon.cp_vton.inputs import PersonCrop, composite_on_white

WIDTH = 2


def create_module_dict(**modules):
    return nn.ModuleDict(modules)


def create_feature_extractor(inputs):
    layers = []
    for depth, factor in enumerate((1, 2, 4, 8, 8, 8)):
        shape = (4, 2, 1) if depth < 4 else (3, 1, 1)
        layers += [nn.Conv2d(inputs, inputs := WIDTH * factor, *shape), nn.ReLU(), nn.BatchNorm2d(inputs)]
    return create_module_dict(model=nn.Sequential(*layers[:-1]))


def create_gmm(plus):
    layers, inputs = [], 192
    for depth, factor in enumerate((8, 4, 2, 1)):
        shape = (4, 2, 1) if depth < 2 else (3, 1, 1)
        layers += [nn.Conv2d(inputs, inputs := WIDTH * factor, *shape), nn.BatchNorm2d(inputs), nn.ReLU()]
    regression = create_module_dict(conv=nn.Sequential(*layers), linear=nn.Linear(12 * WIDTH, 50))
    return create_module_dict(
        extractionA=create_feature_extractor(22),
        extractionB=create_feature_extractor(1 if plus else 3),
        regression=regression,
    ).eval()


class UnetLevel(nn.Module):
    def __init__(self, widths, outputs=None):
        super().__init__()
        outer, inner = widths[:2]
        self.outermost = outputs is not None
        innermost = len(widths) == 2
        down = [nn.LeakyReLU(0.2), nn.Conv2d(outer, inner, 4, 2, 1), nn.InstanceNorm2d(inner)]
        middle = down[1:2] if self.outermost else down[:2] if innermost else down
        middle += [] if innermost else [UnetLevel(widths[1:])]
        up = nn.Conv2d(inner * (1 if innermost else 2), outputs or outer, 3, 1, 1)
        self.model = nn.Sequential(
            *middle, nn.ReLU(), nn.Upsample(scale_factor=2, mode="bilinear"), up, nn.InstanceNorm2d(outputs or outer)
        )

    def forward(self, x):
        return self.model(x) if self.outermost else torch.cat([x, self.model(x)], 1)


def create_tom(plus):
    return create_module_dict(
        model=UnetLevel([25 + plus, *(WIDTH * factor for factor in (1, 2, 4, 8, 8, 8))], outputs=4)
    )


class Python2Pickler(pickle._Pickler):
    """Python 2 wrote its `str` keys as byte strings."""

    def save_str(self, text):
        self.write(pickle.SHORT_BINSTRING + struct.pack("B", len(text)) + text.encode())

    dispatch = pickle._Pickler.dispatch | {str: save_str}


class Python2PickleModule:
    Pickler = Python2Pickler

    @staticmethod
    def dump(value, file, protocol):
        Python2Pickler(file, protocol).dump(value)


def save_as_pytorch_0_4(network, path):
    state = {f"module.{key}": value for key, value in network.state_dict().items() if "num_batches" not in key}
    torch.save(state, path, pickle_module=Python2PickleModule, _use_new_zipfile_serialization=False)


@torch.no_grad()
def compute_reference_images(warper, unet, split_directory, plus, align_corners):
    annotations = Annotations(split_directory)
    person_crop, _ = PersonCrop.from_parsed_person(annotations.load_person(split_directory / "image/a_0.jpg"), plus)
    segmented_garment = annotations.load_garment(split_directory / "cloth/a_1.jpg")
    input_images = (
        *person_crop.build_representations(plus),
        composite_on_white(segmented_garment, Crop(Box.from_image(segmented_garment.photo.pixels), (192, 256))),
    )
    warp_input, try_on_input, garment = (
        torch.tensor(input_image).permute(2, 0, 1)[None] / 127.5 - 1 for input_image in input_images
    )
    cloth, mask = garment[:, :3], (garment[:, 3:] > 0).float()
    features = warper.extractionA.model(warp_input), warper.extractionB.model(mask if plus else cloth)
    a, b = (x / (x.square().sum(1, keepdim=True) + 1e-6).sqrt() for x in features)
    correlation = torch.einsum("ncyx,ncvu->nxyvu", a, b).flatten(1, 2)
    offsets = warper.regression.linear(warper.regression.conv(correlation).flatten(1)).tanh()
    grid = ThinPlateSplineWarp((192, 256), True)(offsets).permute(0, 2, 3, 1)
    warped = F.grid_sample(cloth, grid, padding_mode="border", align_corners=align_corners)
    warped_mask = F.grid_sample(mask, grid, align_corners=align_corners) >= 128 / 255
    outputs = unet.model(torch.cat([try_on_input, warped, *([warped_mask] if plus else [])], 1))
    image = torch.lerp(outputs[:, :3].tanh(), warped, outputs[:, 3:].sigmoid())
    return [127.5 * (x[0].permute(1, 2, 0).numpy() + 1) for x in (image, warped)]


@pytest.mark.parametrize("plus", [False, True])
def test_imported_checkpoint_matches_its_source_networks(run_cli, annotated_split, tmp_path, monkeypatch, plus):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    networks = create_gmm(plus), create_tom(plus)
    for network, name in zip(networks, ("gmm.pth", "tom.pth"), strict=True):
        torch.save(network.state_dict(), name) if plus else save_as_pytorch_0_4(network, name)
    assert run_cli("import-checkpoint", "gmm.pth", "tom.pth", "-o", "model", *["--no-align-corners"] * plus) == 0
    batch_command = "batch test_pairs.txt --dataset test --model model --raw --warp-cloth --format png -o out"
    assert run_cli(*batch_command.split()) == 0
    expected_images = compute_reference_images(*networks, annotated_split, plus, align_corners=not plus)
    for directory, expected in zip(("out", "out/warp-cloth"), expected_images, strict=True):
        assert np.abs(np.asarray(Image.open(f"{directory}/a_1__a_0.png")) - expected).max() < 1.5


def test_import_replaces_only_an_earlier_import(run_cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "dressform.training.checkpoint_import.export_cp_vton_graphs", lambda *_, **__: {"person": b"graph"}
    )
    torch.save(create_gmm(False).state_dict(), "gmm.pth")
    torch.save(create_tom(False).state_dict(), "tom.pth")
    command = "import-checkpoint", "gmm.pth", "tom.pth", "-o", "model"
    assert run_cli(*command) == run_cli(*command) == 0
    for path in (Path("model/person.onnx"), Path("model/manifest.json")):
        path.write_text("{}")
        assert run_cli(*command) == 1
        assert "--overwrite" in capsys.readouterr().err
        assert path.read_text() == "{}"
        assert run_cli(*command, "--overwrite") == 0
        assert path.read_text() != "{}"


def test_legacy_format_keeps_dtypes_and_views_and_rejects_truncation(tmp_path):
    matrix, file, path = torch.arange(24.0).view(4, 6), io.BytesIO(), tmp_path / "weights.pth"
    expected = {"transposed": matrix.T, "slice": matrix[1:, 2::2], "empty": torch.empty(0), "scalar": torch.tensor(7)}
    expected |= {"parameter": nn.Parameter(matrix.half()), "nested": {"flags": matrix > 5}}
    torch.save(expected, file, _use_new_zipfile_serialization=False)
    path.write_bytes(content := file.getvalue())
    torch.testing.assert_close(load_tensors(path), expected, rtol=0, atol=0)
    for length in range(len(content) - 1, 0, -7):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match="is damaged"):
            load_tensors(path)


class FileCreatingPayload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("create_first_state", "create_second_state", "message"),
    [
        (
            lambda: {"weight": FileCreatingPayload()},
            lambda: create_tom(False).state_dict(),
            "holds code besides weights",
        ),
        (lambda: create_tom(False).state_dict(), lambda: create_gmm(False).state_dict(), "the GMM's file comes first"),
        (lambda: create_gmm(True).state_dict(), lambda: create_tom(False).state_dict(), "is of CP-VTON+, but"),
        (
            lambda: create_gmm(False).state_dict() | {"extra": torch.ones(3)},
            lambda: create_tom(False).state_dict(),
            "'extra'",
        ),
    ],
)
@pytest.mark.parametrize("is_zip", [True, False])
def test_invalid_checkpoint_is_rejected_without_executing_code(
    run_cli, tmp_path, monkeypatch, capsys, create_first_state, create_second_state, message, is_zip
):
    monkeypatch.chdir(tmp_path)
    torch.save(create_first_state(), "gmm.pth", _use_new_zipfile_serialization=is_zip)
    torch.save(create_second_state(), "tom.pth")
    assert run_cli("import-checkpoint", "gmm.pth", "tom.pth", "-o", "model") == 1
    assert message in capsys.readouterr().err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["gmm.pth", "tom.pth"]


def test_hub_timeout_is_capped_to_what_poll_accepts(monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: "model.safetensors")
    hub.download_weights("owner/model")
    assert 1000 * hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31
