"""The frozen networks that turn pixels into vectors. Importing this loads no runtime."""

from fog_service.features.backbones.cache import Export, default_cache, export

__all__ = ["Export", "default_cache", "export"]
