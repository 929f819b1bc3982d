"""The frame-level code that all Gaussian mixture methods share."""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import numpy as np

from figureground._backend.kernel_input import KernelInput
from figureground._backend.kernel_pass import KernelPass
from figureground._config.method import Settings
from figureground._methods.base import DistanceRecord, Method
from figureground._methods.gmm.mixture import BackgroundSet, is_background_component
from figureground.frame import Image


class MixtureMethod[SettingsT: Settings](Method[SettingsT]):
    """A method whose `buffers` include the `weights` and `gaussians` of a mixture per pixel."""

    DISTANCE_PASS: ClassVar[KernelPass]
    """The diagnostic pass that writes a `DistanceRecord`."""
    BACKGROUND_SET_PASS: ClassVar[KernelPass]
    """The diagnostic pass that writes a `BackgroundSet`."""

    params: Any
    """The kernel parameters, which `rebuild_params` derives from the settings."""

    @override
    def compute_distance(self, kernel_input: KernelInput) -> Image:
        return self.run_diagnostic(self.DISTANCE_PASS, self.params, DistanceRecord, kernel_input)[0]

    def compute_background_sets(self) -> Any:
        """Return a `BackgroundSet` whose fields are H×W images."""
        images: Any = self.run_diagnostic(self.BACKGROUND_SET_PASS, self.params, BackgroundSet)
        return BackgroundSet(*images)

    def find_background_components(self) -> Image:
        """Return K×H×W booleans that mark the background components."""
        indices: Any = np.arange(self.tile_layout.component_count)[:, None, None]
        return np.asarray(is_background_component(self.compute_background_sets(), indices))

    def resize_mixtures(self, state: Mapping[str, Image]) -> dict[str, Image]:
        """Return `state` with this model's number of components.

        Unused components are appended, or those with the lowest weights are dropped.
        """
        component_count = self.tile_layout.component_count
        by_weight = np.argsort(-state["weight"], axis=0, kind="stable")
        kept_indices = np.sort(by_weight[:component_count], axis=0)
        padding = [(0, component_count - len(kept_indices)), (0, 0), (0, 0)]
        component_fields = {"weight", *self.buffers.gaussians.dtype.names}
        return dict(state) | {
            field: np.pad(np.take_along_axis(state[field], kept_indices, axis=0), padding)
            for field in component_fields & state.keys()
        }
