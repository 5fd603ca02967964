"""Download pretrained weights from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download

MAX_TIMEOUT_SECONDS = 86_400


def download_weights(repository: str) -> Path:
    """Return the cached `model.safetensors` of `repository`. Raise `OSError` if it cannot be downloaded."""
    # A very large HF_HUB_ETAG_TIMEOUT, as set for some caching proxies, overflows the HTTP client's poll() timeout.
    # That variable takes precedence over the `etag_timeout` argument.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    return Path(hf_hub_download(repository, "model.safetensors"))
