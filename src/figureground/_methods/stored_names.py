"""The keys under which model files store the state of each method.

Every saved state field and scalar has an entry here, even if the two names are equal. To rename a
field in the code, change its key below. The values are part of the file format: changing one needs
a new format version and a migration.
"""

STORED_NAMES = {
    # All mixture methods
    "weight": "weight",
    # stauffer-grimson, lee and bouttefroy
    "red": "red",
    "green": "green",
    "blue": "blue",
    "variance": "variance",
    "sample_count": "observations",
    "mean_rate": "mean_rate",
    # harville and auto
    "luma": "luma",
    "u": "u",
    "v": "v",
    "depth": "depth",
    "valid_fraction": "valid_fraction",
    # harville
    "luma_dispersion": "luma_spread",
    "chroma_dispersion": "chroma_spread",
    "depth_dispersion": "depth_spread",
    "activity": "activity",
    "previous_luma": "last_luma",
    # auto: per-pixel state
    "luma_deviation": "luma_deviation",
    "chroma_deviation": "chroma_deviation",
    "recent_luma": "recent_luma",
    "mode_luma": "mode_luma",
    "mode_seconds": "mode_seconds",
    "visible_seconds": "visible_seconds",
    "occluded_seconds": "occluded_seconds",
    "depth_deviation": "depth_deviation",
    "luma_detail": "luma_detail",
    "u_detail": "u_detail",
    "v_detail": "v_detail",
    "depth_detail": "depth_detail",
    # auto: per-cell state
    "typical_luma_distance": "typical_luma_distance",
    "typical_luma_shift": "typical_luma_shift",
    "typical_chroma_shift": "typical_chroma_shift",
    "typical_hue_error": "typical_hue_error",
    "typical_texture_error": "typical_texture_error",
    "typical_edge": "typical_edge",
    "typical_motion": "typical_motion",
    "typical_depth_distance": "typical_depth_distance",
    "observed_seconds": "observed_seconds",
    "recent_distance": "recent_distance",
    "recent_depth_distance": "recent_depth_distance",
    "fast_activity": "fast_activity",
    "slow_activity": "slow_activity",
    "mean_distance": "mean_distance",
    "occupancy": "occupancy",
    # auto: scalars
    "model_age": "model_age",
    "seconds_since_update": "seconds_since_update",
    "detail_phase": "detail_phase",
    "darkening_timer": "darkening_timer",
    "foreground_fraction": "foreground_fraction",
    "tamper_seconds": "tamper_seconds",
}
"""Stored names, by identifier."""


def get_stored_name(identifier: str) -> str:
    """Return the key of a state field or scalar in model files."""
    if identifier not in STORED_NAMES:
        raise KeyError(f"the state field {identifier!r} needs an entry in STORED_NAMES")
    return STORED_NAMES[identifier]
