"""Puts the client, the watches and discovery together for one API server."""

from ztp_apply.kube.client import Client
from ztp_apply.kube.credentials import connect
from ztp_apply.kube.discovery import Discovery
from ztp_apply.kube.health import ServerHealth
from ztp_apply.kube.transport import Transport
from ztp_apply.kube.watches import Watches
from ztp_apply.loop import Loop
from ztp_apply.settings import Settings

_CONNECTIONS_FOR_WATCHES = 32


class Cluster:
    def __init__(self, settings: Settings, loop: Loop) -> None:
        """Load the credentials, or raise CredentialsError.

        This makes no request, but it may run a kubeconfig's exec plugin.
        """
        pool_size = settings.max_workers + _CONNECTIONS_FOR_WATCHES
        connection = connect(settings.kubeconfig, settings.context, pool_size)
        transport = Transport(connection, loop.now)
        self.server = connection.label
        self.health = ServerHealth(transport, loop)
        self.client = Client(transport, self.health, loop.now)
        self.watches = Watches(self.client, loop)
        self.discovery = Discovery(self.client, self.watches, loop)
