"""Training in several processes."""

import socket
import subprocess
import sys

import torch
from training_runs import create_recipe, load_data, to_set_arguments, train_recipe


def test_two_processes_split_each_batch(get_tiny_settings, split_directory, tmp_path):
    """This U-Net has no batch norm, so half a batch in each process must give the update of a whole batch."""
    # Without a learned warp there is one graph to export. `shift=0` replaces the slow shape context matching.
    assignments = get_tiny_settings("cp-vton", "design.warp=shape-context", "shift=0", "perceptual_weight=0", "steps=3")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "dressform"]
    command = ["train", split_directory, "--recipe", "cp-vton", *to_set_arguments(assignments)]
    command += ["--device", "cpu", "-o", tmp_path / "distributed"]
    assert subprocess.check_output([*launcher, *command], text=True, timeout=240).count("Wrote") == 1

    recipe = create_recipe("cp-vton", assignments)
    key = "renderer.unet.down.0.0.weight"
    initial = recipe.network.state_dict()[key].clone()
    expected = train_recipe(recipe, load_data(recipe, split_directory, tmp_path / "single"), tmp_path / "single")[key]
    actual = torch.load(tmp_path / "distributed/checkpoint.pt")["network"][key]
    assert torch.cosine_similarity((expected - initial).flatten(), (actual - initial).flatten(), dim=0) > 0.97
