"""`gqa explore`."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from gqa_challenge.ask import Asker
from gqa_challenge.errors import RunError
from gqa_challenge.explore.explorer import Explorer
from gqa_challenge.run import Run
from gqa_challenge.settings import Place

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, kw_only=True)
class Explore(Place):
    """Browse a run's val answers and attention in a local page, and ask new questions."""

    run: Annotated[Positional[Path], arg(metavar="RUN")]
    """The folder that `gqa submit` wrote."""
    data: Path | None = None
    """The data folder. Default: the one the run was trained from."""
    port: int = 8019
    """On 127.0.0.1, so that only this machine can connect. 0 takes a free one."""


def explore(flags: Explore) -> None:
    # Imported here, so that no other command waits for the web framework.
    import uvicorn

    from gqa_challenge.explore.app import make_app

    with listen(flags.port) as listener, suppress(KeyboardInterrupt):
        run = Run.load(flags.run, flags.hardware())
        app = make_app(Explorer(Asker(run, flags.cache), flags.data))
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        print(f"Exploring {flags.run} at {address} (Ctrl+C stops)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def listen(port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise RunError(f"--port must be from 0 to {2**16 - 1}, not {port}")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise RunError(
            f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            "choose another --port, or 0 for a free one"
        ) from None
