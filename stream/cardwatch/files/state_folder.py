"""The folder that carries what one run learned to the next."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr

from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import replacing
from cardwatch.records.tokens import fingerprint, new_secret
from cardwatch.storage import State, pack, unpack

_PRIVATE = 0o600
_KIND = "state folder"
_STATE, _KEY, _LOCK = "state.bin", "key", "lock"


class StateFolder:
    """`saved` is what the last complete run left, or None. `secret` is the key of its tokens."""

    def __init__(self, path: Path, secret: SecretStr | None) -> None:
        self._path = path
        self.files = [path / name for name in (_STATE, _KEY, _LOCK)]
        self.saved = self._load()
        kept = stored_secret(path)
        if not (secret or kept or self.saved):
            kept = new_secret()
            with replacing(path / _KEY, _PRIVATE) as file:
                file.write(f"{kept}\n".encode())
        self.secret = secret or SecretStr(kept or "")
        if self.saved and self.saved["fingerprint"] != fingerprint(self.secret):
            remedy = "set CARDWATCH_SECRET to the key that it was made with"
            if secret and kept:
                remedy = f"unset CARDWATCH_SECRET to use the key in {path / _KEY}"
            raise CardwatchError(
                f"the state in {path} was made with another token key, so every card would look new: "
                f"{remedy}, or start a new folder"
            )

    def save(self, state: State) -> None:
        with replacing(self._path / _STATE, _PRIVATE) as file:
            file.write(pack(_KIND, state | {"fingerprint": fingerprint(self.secret)}))

    def _load(self) -> State | None:
        path = self._path / _STATE
        try:
            return unpack(_KIND, path.read_bytes()) if path.exists() else None
        except CardwatchError as error:
            raise CardwatchError(
                f"{path}: {error}. Restore the folder from a backup, or run the history into a new one"
            ) from None


@contextmanager
def open_state_folder(path: Path, secret: SecretStr | None) -> Iterator[StateFolder]:
    """Create the folder if need be, and keep other runs out. The lock ends with the process."""
    if path.exists() and not path.is_dir():
        raise CardwatchError(f"--state needs a folder, and {path} is a file")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path / _LOCK).touch(mode=_PRIVATE)
    with (path / _LOCK).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CardwatchError(f"another run is using {path}: wait for it to end") from None
        for unfinished in path.glob(f".{_STATE}.*.part"):
            unfinished.unlink()
        if (path / _KEY).exists():
            (path / _KEY).chmod(_PRIVATE)
        yield StateFolder(path, secret)


def stored_secret(path: Path) -> str | None:
    return (path / _KEY).read_text("utf-8").strip() or None if (path / _KEY).exists() else None
