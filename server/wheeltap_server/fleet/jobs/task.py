"""What goes to a Ray worker and what comes back. Workers share no disk with the server."""

from msgspec import Struct

from wheeltap_edge.readings import Machine, unpack
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.training import TrainOptions
from wheeltap_server.api.views import JobAction
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.options import TableOptions

EMBEDDED = "local"  # the address at which Ray starts a cluster of its own


class File(Struct, frozen=True):
    name: str
    path: str  # on the server, from where a worker fetches it a chunk at a time


class Reading(Struct, frozen=True):
    files: tuple[File, ...]
    table: TableOptions
    manifest: Manifest | None = None  # of the model that the files are to extend


class Preview(Struct, frozen=True):
    text: str
    names: tuple[str, ...]  # of the files' signals or fields


class Excerpt(Struct, frozen=True):
    name: str
    readings: bytes  # packed

    def dataset(self) -> Dataset:
        return Dataset(self.name, unpack(self.readings))


class NamedFault(Struct, frozen=True):
    name: str
    case: EarlierCase
    rows: Excerpt


class Task(Struct, frozen=True, kw_only=True):
    action: JobAction
    options: TrainOptions
    base: bytes | None  # the model that is updated or replaced
    files: tuple[File, ...]
    table: TableOptions
    machine: Machine | None = None  # whose rows the files hold, if they do not say
    rows: tuple[Excerpt, ...]
    checks: tuple[Excerpt, ...]
    faults: tuple[Excerpt, ...]
    regime: str | None
    force: bool
    check_rows: int
    named: tuple[NamedFault, ...] = ()  # of the confirmed faults
    fault: str | None = None  # the name to teach or forget,
    case: EarlierCase | None = None  # and the one example of it that is meant


class Trained(Struct, frozen=True, tag=True):
    model: bytes
    checks: tuple[Excerpt, ...]  # rows held back from training, named by their regime
    device: str
    gpus: float
    notes: tuple[str, ...] = ()  # how the files were read
    why_cpu: str | None = None  # where its machine has a GPU


class Failed(Struct, frozen=True, tag=True):
    error: str
    was_refused: bool = False
    notes: tuple[str, ...] = ()


Outcome = Trained | Failed


class Order(Struct, frozen=True):
    """From the server to the Ray driver: run the task in this file, or without one, cancel."""

    job: int
    path: str | None = None
    alone: bool = False  # not in a batch


class News(Struct, frozen=True):
    """From the Ray driver to the server. With no job, it only says that Ray answers."""

    job: int | None = None
    stage: str | None = None  # none once the outcome has replaced the task in its file
    done: float = 0.0
    losses: dict[str, float | None] = {}
    failure: str | None = None  # why the driver is about to end
