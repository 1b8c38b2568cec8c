"""The pieces of kube/ put together for one server."""

from ztp_apply.kube.client import Client, ServerHealth
from ztp_apply.kube.credentials import connect
from ztp_apply.kube.discovery import Discovery
from ztp_apply.kube.transport import Transport
from ztp_apply.kube.watches import Watches
from ztp_apply.loop import Loop
from ztp_apply.settings import Settings

_ROOM_FOR_WATCHES = 32


class Cluster:
    def __init__(self, settings: Settings, loop: Loop) -> None:
        """Raises CredentialsError. Makes no request, but may run a kubeconfig's exec plugin."""
        connection = connect(settings.kubeconfig, settings.context, settings.max_workers + _ROOM_FOR_WATCHES)
        transport = Transport(connection, loop.now)
        self.server = connection.label
        self.health = ServerHealth(transport, loop)
        self.client = Client(transport, self.health, loop.now)
        self.watches = Watches(self.client, loop)
        self.discovery = Discovery(self.client, self.watches, loop)
