import json

import pytest
import safetensors.torch
import timm
import torch
import torchvision


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Makes a folder with a model's random weights, as a user's own would be saved."""

    def saved(architecture, seed=0, classes=7, **recipe):
        torch.manual_seed(seed)
        config = {"architecture": architecture, "num_classes": classes}
        if timm.is_model(architecture):
            model = timm.create_model(architecture)
            model.reset_classifier(classes)
            config["pretrained_cfg"] = model.pretrained_cfg | recipe
        else:
            name = architecture.removeprefix("torchvision/")
            model = torchvision.models.get_model(name, num_classes=classes)
        folder = tmp_path_factory.mktemp("weights")
        (folder / "config.json").write_text(json.dumps(config))
        safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
        return folder

    return saved
