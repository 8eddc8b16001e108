"""The services of a deployment. Every option is also a variable, which is how Compose sets it."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedcsi.cli.common import read_overrides, show
from fedcsi.errors import InputError, RunError

service = typer.Typer(help="Run one part of a deployment.", no_args_is_help=True)

Keys = Annotated[Path, Option(envvar="FEDCSI_KEYS", help="The folder of the keys.")]
State = Annotated[Path, Option(envvar="FEDCSI_STATE", help="The service's own folder.")]
Nodes = Annotated[int, Option(envvar="FEDCSI_NODES", min=1, max=1000, help="How many nodes.")]
HealthPort = Annotated[
    int, Option(envvar="FEDCSI_HEALTH_PORT", min=1, max=65535, help="On loopback.")
]
_HEALTH_PORT = 9099


@service.callback()
def _options(child: Annotated[bool, Option("--child", hidden=True)] = False) -> None:
    from fedcsi.flower.children import ONE_THREAD, follow_parent

    # A proxy that is set for the web must not get the traffic between the services.
    os.environ.update(ONE_THREAD, no_proxy="*")
    os.environ.setdefault("FLWR_LOG_LEVEL", "WARNING")
    if child:
        follow_parent()


@service.command()
def keys(
    keys: Keys,
    nodes: Nodes,
    host: Annotated[
        list[str] | None,
        Option(envvar="FEDCSI_HOSTS", help="A name or address that nodes dial; repeat for more."),
    ] = None,
) -> None:
    """Make a folder of keys for the server and one for each node. Keys that exist are kept."""
    from fedcsi.flower.keys import make_keys

    make_keys(keys, nodes, host or [])


@service.command()
def server(
    config: Annotated[str, Argument(envvar="FEDCSI_CONFIG", help="As for `fedcsi run`.")],
    keys: Keys,
    state: State,
    nodes: Nodes,
    overrides: Annotated[
        list[str] | None, Argument(envvar="FEDCSI_OVERRIDES", metavar="[KEY=VALUE]...")
    ] = None,
    out: Annotated[
        Path, Option(envvar="FEDCSI_OUT", help="Where the run's folder goes. A rerun resumes.")
    ] = Path("runs"),
    listen: Annotated[
        str, Option(envvar="FEDCSI_LISTEN", help="ADDRESS:PORT for the nodes.")
    ] = "127.0.0.1:8000",
    health_port: HealthPort = _HEALTH_PORT,
) -> None:
    """Run an experiment with a SuperLink for the nodes, and write the report."""
    from fedcsi.api import Run
    from fedcsi.experiment.configs import load_config
    from fedcsi.experiment.names import checked_run

    settings = checked_run(load_config(config, read_overrides(overrides)), files_here=False)
    address = _address("--listen", listen)

    from fedcsi.experiment.gnb import serve

    show(Run.reported(serve(settings, out, state, keys, nodes, address, health_port)))


@service.command()
def node(
    keys: Keys,
    state: State,
    server: Annotated[
        str, Option(envvar="FEDCSI_SERVER", help="The server's HOST:PORT.")
    ] = "127.0.0.1:8000",
    port: Annotated[
        int, Option(envvar="FEDCSI_PORT", min=1, max=65535, help="The SuperNode's, on loopback.")
    ] = 9094,
    health_port: HealthPort = _HEALTH_PORT,
) -> None:
    """Host UEs on a SuperNode until the run is over. After status 1, start it again."""
    _address("--server", server)

    from fedcsi.experiment.node import host

    host(state, keys, server, port, health_port)


@service.command()
def health(health_port: HealthPort = _HEALTH_PORT) -> None:
    """Ask a service on this machine whether it is serving."""
    from fedcsi.flower.health import is_healthy

    if not is_healthy(health_port):
        raise RunError(f"no service is healthy on port {health_port}")


def _address(option: str, text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16) or "/" in host:
        raise InputError(f"{option} takes HOST:PORT, not {text!r}")
    return host, int(port)
