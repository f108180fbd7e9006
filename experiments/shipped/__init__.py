"""The experiments that come with the package, a TOML file each."""

import tomllib
from pathlib import Path

from ...data.errors import InputError
from ...data.writing import PathLike

FOLDER = Path(__file__).parent


def shipped() -> dict[str, str]:
    """Each experiment's title, by its name."""
    return {
        path.stem: tomllib.loads(path.read_text("utf-8"))["title"] for path in sorted(FOLDER.glob("*.toml"))
    }


def shipped_path(name_or_path: PathLike) -> Path:
    """The file of a shipped experiment, or else the user's own."""
    if name_or_path in shipped():
        return FOLDER / f"{name_or_path}.toml"
    if not Path(name_or_path).is_file():
        raise InputError(f"{name_or_path} is neither a file nor an experiment ({', '.join(shipped())}).")
    return Path(name_or_path)
