"""The server's messages to its nodes, over any Flower `Grid`: deadlines, stragglers and losses."""

import time
from collections.abc import Mapping

from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedcsi import progress
from fedcsi.errors import RunError
from fedcsi.records import LATE

#: Why a node that died or was cut off gave no reply.
OFFLINE = "its node went offline"

_START_SECONDS = 600
#: The wait for a node to come back, or to finish late work. Flower lets a killed one in after 60.
_GRACE_SECONDS = 90
_POLL_SECONDS = 0.01
#: By default Flower gives a message up after 12 hours, which a node with many UEs may need.
_TTL_SECONDS = 365 * 24 * 3600


class NodeLost(RunError):
    """A node failed that Flower will not replace."""


class Nodes:
    """The `count` nodes of a run, numbered from 0, once they have all come up.

    If they are `fragile`, the loss of one raises `NodeLost`.
    """

    def __init__(self, grid: Grid, count: int, fragile: bool = False) -> None:
        self._grid, self._count, self._fragile = grid, count, fragile
        self._ids = self.wait(_START_SECONDS)
        if len(self._ids) < count:
            raise RunError(f"{len(self._ids)} of {count} nodes came up in {_START_SECONDS} s")
        #: The nodes that still work on a message past its deadline, by the message's ID.
        self._overdue: dict[str, int] = {}
        self._overdue_since = 0.0

    def wait(self, seconds: float = _GRACE_SECONDS) -> list[int]:
        """Wait for all nodes to be online, and return the IDs of those that are."""
        end = time.monotonic() + seconds
        while len(ids := list(self._grid.get_node_ids())) < self._count and time.monotonic() < end:
            time.sleep(10 * _POLL_SECONDS)
        return ids

    def ask(
        self, kind: str, contents: Mapping[int, RecordDict], deadline: float | None = None
    ) -> dict[int, RecordDict | str]:
        """Send each node its content, and return its reply or the reason for having none.

        A reply counts only for the message that it answers. A straggler gets its next message
        once that late reply has come and is dropped, so no UE ever works on two at once. Without
        a `deadline` in seconds, the wait lasts as long as the node lives.
        """
        started, unsent = time.monotonic(), dict(contents)
        sent: dict[str, int] = {}
        replies: dict[int, RecordDict | str] = dict.fromkeys(contents, LATE)
        while sent or unsent:
            if free := [node for node in unsent if node not in self._overdue.values()]:
                outgoing = [
                    Message(unsent.pop(node), self._ids[node], kind, ttl=_TTL_SECONDS)
                    for node in free
                ]
                sent.update(zip(self._grid.push_messages(outgoing), free, strict=True))
            time.sleep(min((time.monotonic() - started) / 20, _POLL_SECONDS))
            for reply in self._grid.pull_messages([*sent, *self._overdue]):
                asked, content = reply.metadata.reply_to_message_id, self._content(reply)
                self._overdue.pop(asked, None)
                if asked in sent:
                    replies[sent.pop(asked)] = content
            stuck = not sent and unsent.keys() <= set(self._overdue.values())
            if deadline and time.monotonic() > started + deadline:
                break
            if not deadline and stuck and time.monotonic() > self._overdue_since + _GRACE_SECONDS:
                break
        for node in sent.values():
            self._overdue_since = time.monotonic()
            progress.say(f"node {node} missed the deadline of {deadline:g} s")
        self._overdue |= sent
        return replies

    def _content(self, reply: Message) -> RecordDict | str:
        if not reply.has_error():
            return reply.content
        if reply.error.code == ErrorCode.NODE_UNAVAILABLE:
            return OFFLINE
        if self._fragile and reply.error.code != ErrorCode.CLIENT_APP_RAISED_EXCEPTION:
            raise NodeLost("a Ray actor died, as when memory runs out")
        # The last line of a traceback is its cause.
        return ((reply.error.reason or "").strip() or "its node failed").splitlines()[-1]
