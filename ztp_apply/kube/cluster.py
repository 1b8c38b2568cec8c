"""The pieces of kube/ put together for one server."""

from ztp_apply.kube.client import Client
from ztp_apply.kube.credentials import connect
from ztp_apply.kube.discovery import Discovery
from ztp_apply.kube.link import Link
from ztp_apply.kube.watch import Watches
from ztp_apply.loop import Loop
from ztp_apply.settings import Settings

_ROOM_FOR_WATCHES = 32


class Cluster:
    def __init__(self, settings: Settings, loop: Loop) -> None:
        """Raises CredentialsError. Makes no request."""
        connection = connect(settings.kubeconfig, settings.context, settings.max_workers + _ROOM_FOR_WATCHES)
        self.server = connection.label
        self.client = Client(connection)
        self.link = Link(self.client, loop)
        self.watches = Watches(self.client, self.link, loop)
        self.discovery = Discovery(self.client, self.link, self.watches, loop)
