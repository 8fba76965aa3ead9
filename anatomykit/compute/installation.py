"""Whether the card, its driver and the installed CuPy suit each other, learnt without importing CuPy."""

import functools
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass

from anatomykit.compute.driver import Card, NoCard, find_card

_OLDEST_CUPY = 14
#: CuPy 14.3 also computes through nvmath-python and cuda-cccl.
_GPU_PACKAGES = ("cupy", "nvidia-", "cuda-", "nvmath-")
#: The versions of CUDA that CuPy is built for, each with the lowest compute capability that it compiles for.
_OLDEST_CARD = {12: (5, 0), 13: (7, 5)}


@dataclass(frozen=True)
class Installation:
    """`packages` has the versions of CuPy and of CUDA's libraries, and `fault` says why they cannot use the card."""

    card: Card | None
    packages: Mapping[str, str]
    fault: str | None

    @property
    def cupy_builds(self) -> list[str]:
        return _cupy_builds(self.packages)

    @property
    def missing_requirement(self) -> str | None:
        """What to ask pip for, if that is all that is lacking. A second CuPy beside another would break both."""
        if self.card is None or _card_fault(self.card) or self.cupy_builds or self.fault is None:
            return None
        return _requirement(self.card)


@functools.cache
def installation() -> Installation:
    try:
        card = find_card()
    except NoCard as cause:
        return Installation(None, {}, str(cause))
    packages = gpu_packages()
    return Installation(card, packages, _card_fault(card) or _cupy_fault(card, packages))


def gpu_packages() -> dict[str, str]:
    from importlib import metadata  # It is slow to import, and a job on the CPU never comes here.

    listed = (package.metadata for package in metadata.distributions())
    versions = {str(package["Name"]).lower().replace("_", "-"): package["Version"] for package in listed}
    return {name: versions[name] for name in sorted(versions) if name.startswith(_GPU_PACKAGES)}


def _cupy_builds(packages: Mapping[str, str]) -> list[str]:
    return [name for name in packages if re.fullmatch(r"cupy(-cuda\d+x?|-rocm.*)?", name)]


def _usable_cudas(card: Card) -> list[int]:
    return [cuda for cuda, oldest in _OLDEST_CARD.items() if card.cuda[0] >= cuda and card.capability >= oldest]


def _requirement(card: Card) -> str:
    return f"cupy-cuda{max(_usable_cudas(card))}x[ctk]>={_OLDEST_CUPY}"


def _card_fault(card: Card) -> str | None:
    cuda, oldest = min(_OLDEST_CARD.items())
    if card.capability < oldest:
        has, needed = dotted(card.capability), dotted(oldest)
        return f"the {card.name} is too old: its compute capability is {has}, and {needed} is needed"
    if card.cuda[0] < cuda:
        return f"the NVIDIA driver is too old: it runs CUDA {dotted(card.cuda)}, and {cuda} is needed; update it"
    return None


def _cupy_fault(card: Card, packages: Mapping[str, str]) -> str | None:
    builds, install = _cupy_builds(packages), f'pip install "{_requirement(card)}"'
    if not builds:
        return None if importlib.util.find_spec("cupy") else "CuPy is not installed"
    if len(builds) > 1:
        return f"{' and '.join(builds)} overwrite each other; uninstall them, then {install}"
    build, instead = builds[0], f"uninstall it, then {install}"
    if int(packages[build].partition(".")[0]) < _OLDEST_CUPY:
        return f"{build} {packages[build]} is older than {_OLDEST_CUPY}; {instead}"
    # Conda's build, and one from source, do not name their CUDA.
    if build == "cupy" or build in [f"cupy-cuda{cuda}x" for cuda in _usable_cudas(card)]:
        return None
    suited = f"a driver for CUDA {dotted(card.cuda)} and a card of compute capability {dotted(card.capability)}"
    return f"{build} is the wrong build for {suited}; {instead}"


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
