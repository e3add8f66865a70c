"""Shows on stderr that kernels are being built."""

import threading

from tqdm import tqdm

from .._library import query

_QUIET_SECONDS = 3
_lock = threading.Lock()


class _Progress:
    shown = 0
    bar: "tqdm[None] | None" = None
    timer: threading.Timer | None = None


def _close() -> None:
    with _lock:
        if _Progress.bar is not None:
            _Progress.bar.close()
        _Progress.bar = None


def show_builds() -> None:
    """For after a call that may have built some."""
    with _lock:
        count = query("ExtGetBuildCount")
        if count == _Progress.shown:
            return
        if _Progress.bar is None:
            _Progress.bar = tqdm(
                desc="miopen-rs is building kernels, to keep",
                bar_format="{desc}: {n} in {elapsed}",
                leave=False,
                mininterval=0,
            )
        _Progress.bar.update(count - _Progress.shown)
        if _Progress.timer:
            _Progress.timer.cancel()
        _Progress.shown, _Progress.timer = count, threading.Timer(_QUIET_SECONDS, _close)
        _Progress.timer.daemon = True
        _Progress.timer.start()
