"""Flower's SuperLink, inside the server's process and without its Control API.

`flower-superlink` serves the Fleet, Runtime and Control APIs on one port, and whoever reaches the
last can register keys and submit code. Here the nodes' port has the Fleet API alone, and a loopback
port has the Runtime API, which needs the run's token. The server registers the nodes and starts
the run by function call. With no other process, a killed server leaves none behind.
"""

import asyncio
import os
import secrets
import socket
import threading
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from flwr.app import Context, Error, Message
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, ErrorCode
from flwr.common.serde import context_from_proto, run_from_proto
from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.auth.typing import AccountInfo
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, NodeStatus, TaskType
from flwr.supercore.grpc_health import run_health_server_grpc_no_tls
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid
from flwr.superlink.main import create_app
from flwr.superlink.servicer.control.control_handlers import register_node, start_run
from flwr.superlink.servicer.runtime.runtime_handlers import acquire_task, pull_task_input
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fedcsi.flower import keys

#: A run needs an app bundle. This one has no code: each service runs the fedcsi that it has.
_BUNDLE = b"""
[project]
name = "fedcsi"
version = "1.0.0"
[tool.flwr.app]
publisher = "fedcsi"
[tool.flwr.app.components]
serverapp = "fedcsi.flower.server_app:server_app"
clientapp = "fedcsi.flower.client_app:client_app"
"""
_POLL_SECONDS = 0.2
_FLEET, _RUNTIME = "/v1/fleet/", "/v1/runtime/"
#: Well within the 30 s for which a node waits for the answer to a poll.
_HOLD_SECONDS = 3


class LinkGrid(HttpGrid):
    """A `Grid` that lists its nodes in the order of their keys, and notices their restarts.

    A restarted node has forgotten its message. Flower would wait until that expires.
    """

    def __init__(
        self, port: int, certificate: Path, token: str, state: LinkState, nodes: list[int]
    ) -> None:
        super().__init__(f"127.0.0.1:{port}", False, certificate.read_bytes(), token=token)
        self._state, self._nodes = state, nodes
        #: How often messages have been pushed.
        self.posts = 0
        self._pending: dict[str, tuple[Message, str]] = {}

    def get_node_ids(self) -> list[int]:
        online = self._state.get_node_info(node_ids=self._nodes, statuses=[NodeStatus.ONLINE])
        return [node.node_id for node in online]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        stamped = [(message, self._activation(message)) for message in messages]
        ids = list(super().push_messages([message for message, _ in stamped]))
        self._pending.update(zip(ids, stamped, strict=True))
        self.posts += 1
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        time.sleep(_POLL_SECONDS)
        ids = list(message_ids)
        replies = {m.metadata.reply_to_message_id: m for m in super().pull_messages(ids)}
        for asked in ids:
            message, activation = self._pending[asked]
            if asked not in replies and activation != self._activation(message):
                replies[asked] = Message(Error(ErrorCode.NODE_UNAVAILABLE), reply_to=message)
            if asked in replies:
                del self._pending[asked]
        return list(replies.values())

    def _activation(self, message: Message) -> str:
        (node,) = self._state.get_node_info(node_ids=[message.metadata.dst_node_id])
        return node.last_activated_at


@contextmanager
def superlink(
    folder: Path, nodes: int, address: tuple[str, int], health_port: int
) -> Iterator[tuple[LinkGrid, Context]]:
    """Serve `nodes` nodes at `address` with the keys in `folder`; yield what a ServerApp takes."""
    paths = [keys.public_key_path(folder, node) for node in range(nodes)]
    certificate = folder / keys.CERTIFICATE
    keys.require(certificate, folder / keys.LINK_KEY, *paths)
    public_keys = [path.read_bytes() for path in paths]
    for name in ("FLWR_DATABASE", "FLWR_OIDC_ENABLED"):  # meant for a SuperLink of the user's own
        os.environ.pop(name, None)
    app = create_app()
    app.state.enable_supernode_auth = True
    app.state.superexec_auth_secret = secrets.token_bytes(32)  # nobody else may take a task
    state, owner = (
        app.state.linkstate_factory.state(),
        AccountInfo(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME),
    )
    requests = (RegisterNodeRequest(public_key=key) for key in public_keys)
    ids = [register_node(request, owner, state).node_id for request in requests]

    bundle, _ = build_fab_from_files({"pyproject.toml": _BUNDLE})
    start_run(StartRunRequest(fab=Fab(content=bundle)), owner, state, None)
    claim = acquire_task(AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP]), state)
    given = pull_task_input(PullTaskInputRequest(), state, claim.task)
    TaskIdentity.run_id, TaskIdentity.task_id = given.run.run_id, given.task_id
    TaskIdentity.node_id = given.context.node_id
    heartbeat = HeartbeatSender(lambda: state.acknowledge_task_heartbeat(given.task_id))

    with socket.create_server(address) as fleet, socket.create_server(("127.0.0.1", 0)) as runtime:
        port = runtime.getsockname()[1]
        grid = LinkGrid(port, certificate, claim.token, state, ids)
        grid.set_run(run_from_proto(given.run))
        gate = _gate(_prompt(app, grid, public_keys), port)
        tls = {"ssl_certfile": certificate, "ssl_keyfile": folder / keys.LINK_KEY}
        server = uvicorn.Server(
            uvicorn.Config(gate, lifespan="off", ws="none", log_level="critical", **tls)  # type: ignore[arg-type]
        )
        server.config.load()  # here, so that a damaged key fails in this thread
        thread = threading.Thread(target=server.run, args=([fleet, runtime],), daemon=True)
        thread.start()
        heartbeat.start()
        health = run_health_server_grpc_no_tls(f"127.0.0.1:{health_port}")
        try:
            yield grid, context_from_proto(given.context)
        finally:
            health.stop(grace=None)
            heartbeat.stop()
            grid.close()
            server.should_exit = server.force_exit = True
            thread.join()


def _gate(app: ASGIApp, runtime_port: int) -> ASGIApp:
    """Serve the Runtime API on its port, the Fleet API on the other, and nothing else."""

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["path"].startswith(
            _RUNTIME if scope["server"][1] == runtime_port else _FLEET
        )
        await (app if allowed else Response(status_code=404))(scope, receive, send)

    return gate


def _prompt(app: ASGIApp, grid: LinkGrid, public_keys: list[bytes]) -> ASGIApp:
    """After a node's reply, hold its next poll until the server has posted again.

    The poll would come just too early, and the node would then sleep for 3 s in every exchange.
    """
    replied = dict.fromkeys((b64encode(key).decode() for key in public_keys), -1)

    async def prompt(scope: Scope, receive: Receive, send: Send) -> None:
        node = Headers(scope=scope).get(FLEET_HTTP_PUBLIC_KEY_HEADER, "")
        if node in replied and scope["path"] == _FLEET + "push-messages":
            replied[node] = grid.posts
        elif node in replied and scope["path"] == _FLEET + "pull-messages":
            end = time.monotonic() + _HOLD_SECONDS
            while replied[node] == grid.posts and time.monotonic() < end:
                await asyncio.sleep(_POLL_SECONDS / 4)
        await app(scope, receive, send)

    return prompt
