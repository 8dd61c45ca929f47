from collections.abc import Callable, Iterable
from typing import NamedTuple

NVIDIA_GPU = "nvidia.com/gpu"
MIG_PREFIX = "nvidia.com/mig-"


class Vendor(NamedTuple):
    taint: str
    """The key of the taint on its GPU nodes."""
    prefixes: tuple[str, ...]
    """What the names of its GPU resources start with."""

    def offers(self, resource: str) -> bool:
        return resource.startswith(self.prefixes)


NVIDIA = Vendor(NVIDIA_GPU, (NVIDIA_GPU, MIG_PREFIX))


def is_gpu(resource: str) -> bool:
    return NVIDIA.offers(resource) or resource.endswith("/gpu")


def uncounted_quota_keys(keys: Iterable[str], is_device: Callable[[str], bool] = is_gpu) -> dict[str, str]:
    """Maps each ResourceQuota key that names a device, and that Kubernetes never counts, to the key that it does."""
    named = {key: key.removeprefix("limits.") for key in keys if not key.startswith("requests.")}
    return {key: f"requests.{resource}" for key, resource in named.items() if is_device(resource)}
