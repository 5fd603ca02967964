import numpy as np
import torch
from torch import nn

from dressform.imaging.crops import Box, Crop
from dressform.training.recipes.shader.labels import find_plain_fabric
from dressform.training.recipes.shader.losses import LAYOUT_CHANNEL_COUNT, RelitImages, compute_adversarial_terms
from dressform.tryon.compositing import GainMap
from dressform.tryon.default.inputs import CROP_HEIGHT
from dressform.tryon.default.shading_inputs import compute_channel_exponents


def test_shadow_raises_saturation_and_keeps_gray_neutral():
    image = np.array([[(230, 180, 70), (150, 150, 150)]], np.uint8)
    gain = np.full((1, 2), 0.7, np.float32)
    crop = Crop.from_scale(Box.from_image(image), 1)
    uniform = GainMap(gain, crop).apply_gain(image, crop).astype(int)

    def compute_shaded_pixel(column):
        exponents = compute_channel_exponents(image[0, column].astype(float))
        return GainMap(gain, crop, exponents).apply_gain(image, crop)[0, column].astype(int)

    yellow, gray = compute_shaded_pixel(0), compute_shaded_pixel(1)
    assert yellow[0] > uniform[0, 0, 0] + 8
    assert yellow[2] < uniform[0, 0, 2] - 4
    assert np.abs(gray - uniform[0, 1]).max() <= 1


def test_shading_labels_include_deep_folds_and_exclude_prints():
    unshaded = np.full((120, 120, 3), (200, 90, 80), np.uint8)
    garment_mask = np.ones((120, 120), bool)
    photo = unshaded.copy()
    photo[:, 20:26] //= 3
    unshaded[60:70, 60:70] = photo[64:74, 62:72] = 255
    plain_mask = find_plain_fabric(photo, unshaded, garment_mask)
    assert plain_mask[:, 20:26].all()
    assert not plain_mask[60:74, 60:72].any()
    unshaded[::4] = photo[1::4] = 255
    assert not find_plain_fabric(photo, unshaded, garment_mask).any()


def test_adversarial_target_follows_the_discriminator_gradient_by_a_fixed_fraction():
    torch.manual_seed(0)
    generated, real = torch.randn(2, 4, 8, 8), torch.randn(2, 4, 8, 8)
    ones = torch.ones(2, 1, CROP_HEIGHT, CROP_HEIGHT)
    images = RelitImages(ones, ones, ones, ones.expand(-1, LAYOUT_CHANNEL_COUNT, -1, -1))
    head = nn.Conv2d(4 + LAYOUT_CHANNEL_COUNT, 1, 1)
    for _ in range(2):
        loss, target = compute_adversarial_terms(head, generated.requires_grad_(), real, images, adversarial_weight=0.5)
        torch.testing.assert_close((target - real).norm(), 0.5 * (generated - real).norm())
        assert (torch.einsum("bchw,c->bhw", target - real, head.weight[0, :4, 0, 0]) > 0).all()
        loss.backward()
        assert generated.grad is None
        assert head.weight.grad.any()
        head.weight.data *= 5
