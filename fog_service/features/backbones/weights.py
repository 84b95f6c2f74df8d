"""Loading one pretrained model, less its classifier, from timm, torchvision or a folder."""

import difflib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from itertools import takewhile
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import timm
import torchvision
from torch import Tensor, nn

from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.feature_space import CHOICES, CONFIG, WEIGHTS, Part

_TORCHVISION = "torchvision/"

# torchvision publishes weights only in torch's own format. This reads tensors and runs no code.
os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"


@dataclass(frozen=True)
class Model:
    pooled: nn.Module  # (n, 3, side, side) -> (n, dimensions)
    spatial: Callable[[Tensor], Tensor]  # -> (n, channels, height, width), if it has such a map
    stages: Callable[[Tensor], list[Tensor]]  # such maps, earliest first; none if it offers none
    side: int
    mean: Sequence[float]
    std: Sequence[float]


def load(part: Part) -> Model:
    if part.folder:
        try:
            return _from_folder(part.folder)
        except (
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            safetensors.SafetensorError,
        ) as error:
            cause = " ".join(repr(error).split())[:300]
            raise InvalidError(f"the folder {part.folder} holds no usable model: {cause}") from None
    name = part.source.removeprefix("timm/")
    return _from_timm(name) if timm.is_model(name) else _from_torchvision(name)


def _from_folder(folder: Path) -> Model:
    config = json.loads((folder / CONFIG).read_text())
    if timm.is_model(config["architecture"]):
        return _timm_model(f"local-dir:{folder}")
    return _from_torchvision(config["architecture"], folder / WEIGHTS)


def _from_timm(name: str) -> Model:
    known = timm.list_pretrained(name.partition(".")[0] + ".*")
    if not known or ("." in name and name not in known):
        raise _unknown(name)
    config: Any = timm.get_pretrained_cfg(name)
    repository = config.hf_hub_id or f"timm/{name}"
    file = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS)
    if not isinstance(file, str):
        try:
            file = huggingface_hub.hf_hub_download(repository, WEIGHTS)
        except Exception as error:
            raise _unreachable(name, error) from None
    return _timm_model(name, pretrained_cfg_overlay={"file": file, "custom_load": False})


def _timm_model(name: str, **options: Any) -> Model:
    model: Any = timm.create_model(name, pretrained=True, **options).eval()
    model.reset_classifier(0)

    def spatial(images: Tensor) -> Tensor:
        maps: Tensor = model.forward_features(images)
        channels_last = getattr(model, "output_fmt", None) == "NHWC"
        return maps.permute(0, 3, 1, 2) if channels_last else maps

    def stages(images: Tensor) -> list[Tensor]:
        if not hasattr(model, "forward_intermediates"):
            return []
        maps: list[Tensor] = model.forward_intermediates(images, intermediates_only=True)
        return maps

    config = model.pretrained_cfg
    return Model(model, spatial, stages, config["input_size"][-1], config["mean"], config["std"])


def _from_torchvision(name: str, file: Path | None = None) -> Model:
    architecture, _, tag = name.removeprefix(_TORCHVISION).partition(".")
    if architecture not in torchvision.models.list_models(torchvision.models):
        raise _unknown(name)
    versions = torchvision.models.get_model_weights(architecture)
    # DEFAULT moves between releases, and would take the feature space with it.
    weights = versions.__members__.get(tag.upper()) if tag else next(iter(versions))
    if weights is None:
        raise _unknown(name)
    try:
        model = torchvision.models.get_model(architecture, weights=None if file else weights).eval()
    except OSError as error:
        raise _unreachable(name, error) from None
    head = [key for key, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)][-1]
    model.set_submodule(head, nn.Identity())  # SqueezeNet's is a convolution, ahead of the pooling
    if file:
        saved = safetensors.torch.load_file(file)
        state = model.state_dict()  # which carries the layers' versions, unlike the file
        state.update({key: saved[key] for key in state})
        model.load_state_dict(state)
    ends = ("avgpool", "classifier", "fc")
    body = takewhile(lambda child: child[0] not in ends, model.named_children())
    spatial = nn.Sequential(*(module for key, module in body if "aux" not in key.lower()))
    recipe = weights.transforms()
    return Model(model, spatial, lambda _: [], recipe.crop_size[0], recipe.mean, recipe.std)


def _unknown(name: str) -> InvalidError:
    models = torchvision.models.list_models(torchvision.models)
    known = [*CHOICES, *timm.list_pretrained(), *models]
    close = difflib.get_close_matches(name, known, n=3)
    return InvalidError(
        f"there is no backbone {name!r}; give {', '.join(CHOICES)}, a pretrained timm or "
        "torchvision model, or a folder" + (f" (close: {', '.join(close)})" if close else "")
    )


def _unreachable(name: str, error: Exception) -> UnavailableError:
    # huggingface_hub wraps the hub's reply in an error about its own cache; urllib's has a `code`.
    replies = [getattr(each, "response", None) for each in (error, error.__cause__)]
    statuses = [getattr(error, "code", None), *(getattr(r, "status_code", None) for r in replies)]
    if HTTPStatus.TOO_MANY_REQUESTS in statuses:
        return UnavailableError(
            f"the weights of {name} cannot be downloaded now: the model hub limits this address's "
            "requests (429); try again in a few minutes, set HF_TOKEN for a higher limit, or copy "
            f"a cache made by `fogsieve prepare {name}`"
        )
    return UnavailableError(
        f"the weights of {name} cannot be downloaded ({type(error).__name__}); check the network, "
        f"or run `fogsieve prepare {name}` on a connected machine and copy its cache here"
    )
