"""The optional packages: which environments need one, and whether it is installed."""

from importlib.util import find_spec

from tune.errors import make_missing_extra_error

MODULES = {
    "atari": ("ale_py", "cv2"),
    "box2d": ("Box2D", "pygame"),
    "brax": ("brax",),
    "gymnax": ("gymnax",),
    "mujoco": ("mujoco", "imageio"),
    "minari": ("minari", "h5py"),
    "panda": ("panda_gym",),
    "video": ("imageio_ffmpeg", "pygame"),
}
"""The modules that each extra installs."""
ENTRY_POINTS = {"ale_py.": "atari", "gymnasium.envs.box2d.": "box2d", "gymnasium.envs.mujoco.": "mujoco"}


def is_installed(extra: str) -> bool:
    """Returns whether every module of `extra` is importable."""
    return all(map(find_spec, MODULES[extra]))


def require_extra(extra: str, name: str) -> None:
    """Raises `InputError` if `extra`, which the feature `name` requires, is not installed."""
    if not is_installed(extra):
        raise make_missing_extra_error(name, extra)


def require_entry_point_extra(entry_point: object, name: str) -> None:
    """Raises `InputError` if `entry_point` belongs to an extra that is not installed."""
    for prefix, extra in ENTRY_POINTS.items():
        if str(entry_point).startswith(prefix):
            require_extra(extra, name)
