"""Everything that a server knows, in one place for its services to share."""

import asyncio

from wheeltap_server.fleet.access.audit import Audit
from wheeltap_server.fleet.access.authority import Authority
from wheeltap_server.fleet.access.users import Users
from wheeltap_server.fleet.agents.links import Links
from wheeltap_server.fleet.agents.registry import Agents
from wheeltap_server.fleet.assets.registry import Assets
from wheeltap_server.fleet.incidents.repository import Incidents
from wheeltap_server.fleet.jobs.ledger import Ledger
from wheeltap_server.fleet.jobs.supervisor import Supervisor
from wheeltap_server.fleet.jobs.uploads import Uploads
from wheeltap_server.fleet.models.excerpts import Excerpts
from wheeltap_server.fleet.models.lineages import Lineages
from wheeltap_server.fleet.notifications.delivery import Delivery, Receiver
from wheeltap_server.fleet.notifications.people import People
from wheeltap_server.fleet.notifications.syslog import Syslog
from wheeltap_server.fleet.notifications.webhooks import Webhook
from wheeltap_server.fleet.settings import Settings
from wheeltap_server.fleet.storage.store import Store
from wheeltap_server.fleet.storage.uptime import Uptime

_TRACES_AT_ONCE = 2


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.folder.database)
        self.uptime = Uptime(self.store)
        self.authority = Authority(settings.folder.authority)
        self.uploads = Uploads(settings.folder.uploads)
        self.links = Links(settings.silent_after)
        self.ray = Supervisor(settings)
        self.agents = Agents(self.store, self.authority, settings.certificate_life)
        self.lineages = Lineages(self.store)
        self.assets = Assets(self.store, self.lineages, self.links.refresh)
        self.incidents = Incidents(self.store, self.uptime, settings.incidents_per_agent)
        self.excerpts = Excerpts(self.store)
        self.jobs = Ledger(self.store, self.uploads)
        self.audit = Audit(self.store)
        self.users = Users(self.store)
        self.deliveries = [
            Delivery(each, self.store, self.incidents) for each in _receivers(settings)
        ]
        self.people = People(self)
        self.previewing = asyncio.Lock()
        self.tracing = asyncio.Semaphore(_TRACES_AT_ONCE)
        # Where a port of 0 was asked for, these are known only once the server listens.
        self.listening = settings.listen
        self.console_url: str | None = None


def _receivers(settings: Settings) -> list[Receiver]:
    return [
        *(Webhook(url, settings.webhooks) for url in dict.fromkeys(settings.webhooks.urls)),
        *(Syslog(url, settings.syslog) for url in dict.fromkeys(settings.syslog.urls)),
    ]
