"""Puts together what plugins do unasked: jobs on their scheduler, and services."""

from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.jobs import Jobs
from plugbay_host.routing.service_keeper import ServiceKeeper
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.scheduler import Scheduler
from plugbay_host.store.database import Database


class BackgroundWork:
    def __init__(self, catalog: Catalog, database: Database, background: Background) -> None:
        self.scheduler = Scheduler(database, background)
        self.jobs = Jobs(catalog, self.scheduler)
        self._keeper = ServiceKeeper(catalog, background)
        self._background = background

    def start_services(self) -> None:
        """Before the plugins start, since one may need another's service to load."""
        self._background.spawn(self._keeper.follow_catalog())

    def start_jobs(self) -> None:
        """After the plugins start, so that a job that is overdue finds the gateways there."""
        self._background.spawn(self.jobs.follow_catalog())
        self.scheduler.start()

    async def purge(self, plugin_id: str) -> None:
        self.scheduler.forget(plugin_id)
