"""The ClientApp. It is stateless: each UE's samples and private state are in its store on disk."""

from pathlib import Path
from threading import Event

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedcsi.federation.ue import Responder
from fedcsi.federation.wire import Answer
from fedcsi.flower import messages


def client_app(root: Path, stop: Event | None = None) -> ClientApp:
    """Return the ClientApp of nodes whose UEs' stores are under `root`; `stop` ends their work."""
    app = ClientApp()

    @app.query()
    def introduce(message: Message, context: Context) -> Message:
        node = ConfigRecord({"partition-id": context.node_config["partition-id"]})
        return Message(RecordDict({"node": node}), reply_to=message)

    @app.train()
    def exchange(message: Message, context: Context) -> Message:
        request, versions = messages.unpack_request(message.content)
        responder = Responder(root, request, stop)
        answers = {ue: _answer(responder, ue, version) for ue, version in versions.items()}
        return Message(messages.pack_answers(answers), reply_to=message)

    return app


def _answer(responder: Responder, ue: int, version: int) -> Answer:
    """One UE's failure must not take down the others on its node; the server reports it."""
    try:
        return responder.answer(ue, version)
    except Exception as error:
        return Answer(failure=f"{type(error).__name__}: {error}")
