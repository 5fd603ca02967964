"""Helpers that create and train small recipes."""

import torch

from dressform.models.manifest import Model
from dressform.training.checkpoint import Checkpoint
from dressform.training.hardware import create_accelerator
from dressform.training.jobs import RECIPES
from dressform.training.recipe import DataSource
from dressform.training.settings import parse_assignments, validate_settings
from dressform.training.trainer import Trainer


def to_set_arguments(assignments):
    return [argument for assignment in assignments for argument in ("--set", assignment)]


def create_recipe(name, assignments, base_model=None):
    """Return a recipe with seeded weights. The shader recipe's `base_model` is by default the shipped model."""
    recipe_type = RECIPES[name]
    torch.manual_seed(0)
    recipe = recipe_type(validate_settings(recipe_type.settings_type, parse_assignments(assignments), name))
    if name == "shader":
        recipe.initialize_weights(base_model or Model.open("default", "part-warp"))
    return recipe


def load_data(recipe, data_directory, run_directory):
    run_directory.mkdir(exist_ok=True)
    return recipe.load_data(DataSource(data_directory, None, run_directory))


def train_recipe(recipe, data, run_directory):
    """Run the training loop without the export, and return the network's state."""
    name = next(name for name, recipe_type in RECIPES.items() if type(recipe) is recipe_type)
    checkpoint = Checkpoint.open(run_directory, {"recipe": name} | recipe.settings.get_identity())
    Trainer(create_accelerator("cpu"), recipe.network, data, recipe.settings, checkpoint).train(recipe.build_stages())
    return recipe.network.state_dict()
