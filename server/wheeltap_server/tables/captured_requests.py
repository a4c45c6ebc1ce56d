"""From tshark's fields of a packet to the requests in it. One packet may hold several."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, repeat

from wheeltap_edge.formats import operations
from wheeltap_edge.formats.operations import Asked

FIELDS = (
    *("mbtcp.unit_id", "modbus.func_code", "modbus.reference_num", "modbus.bit_cnt"),
    *("modbus.word_cnt", "modbus.write_reference_num", "modbus.write_word_cnt"),
    *("modbus.diagnostic_code", "dnp3.dst", "dnp3.al.func", "dnp3.al.index"),
    *("dnp3.al.range.start", "dnp3.al.range.stop", "s7comm.header.rosctr", "s7comm.param.func"),
    *("s7comm.param.pistart.servicename", "s7comm.param.userdata.funcgroup"),
    *("s7comm.param.userdata.subfunc", "s7comm.param.item.area", "s7comm.param.item.db"),
    *("s7comm.param.item.address.byte", "enip.command", "cip.service", "cip.class"),
    *("iec60870_asdu.typeid", "iec60870_asdu.addr", "iec60870_asdu.ioa"),
)

_MODBUS_BITS, _MODBUS_WORDS, _MODBUS_SINGLE = (1, 2, 15), (3, 4, 16), (5, 6, 22, 24)
_MODBUS_DIAGNOSTICS, _MODBUS_READ_WRITE = 8, 23
_S7_JOB, _S7_USER_DATA, _S7_DATA_BLOCK = 1, 7, 0x84
_S7_AREAS = {0x80: "P", 0x81: "I", 0x82: "Q", 0x83: "M", 0x85: "DI", 0x1C: "C", 0x1D: "T"}
_CIP_REPLY = 0x80
_FIRST_IEC104_COMMAND = 45


class _Packet:
    """Each field's values, in the order that the packet has them."""

    def __init__(self, cells: str) -> None:
        self._cells = dict(zip(FIELDS, cells.rstrip("\n").split("\t"), strict=False))

    def texts(self, field: str) -> list[str]:
        return cell.split(",") if (cell := self._cells.get(field)) else []

    def numbers(self, field: str) -> list[int]:
        return [int(text, 0) for text in self.texts(field) if text]

    def in_turn(self, field: str) -> Iterator[int | None]:
        return chain(self.numbers(field), repeat(None))


@lru_cache(maxsize=4096)  # polls repeat
def asked_in(service: str, cells: str, is_from_client: bool) -> tuple[Asked, ...]:
    # A DNP3 outstation may be the one that connects, and its codes tell requests from responses.
    if service not in _READERS or not (is_from_client or service == "dnp3"):
        return ()
    return tuple(_READERS[service](_Packet(cells)))


def _modbus(packet: _Packet) -> Iterator[Asked]:
    units = packet.in_turn("mbtcp.unit_id")
    references, bits, words, write_references, write_words, diagnostics = (
        packet.in_turn(field) for field in FIELDS[2:8]
    )
    for code in packet.numbers("modbus.func_code"):
        operation, address, quantity = operations.by_code("modbus", code), None, None
        if code in _MODBUS_BITS + _MODBUS_WORDS:
            address, quantity = next(references), next(bits if code in _MODBUS_BITS else words)
        elif code in _MODBUS_SINGLE:
            address, quantity = next(references), 1
        elif code == _MODBUS_READ_WRITE:
            address, quantity = next(write_references), next(write_words)
        elif code == _MODBUS_DIAGNOSTICS:
            operation = operations.modbus_diagnostics(next(diagnostics))
        yield Asked(operation, _text(next(units)), address, quantity)


def _dnp3(packet: _Packet) -> Iterator[Asked]:
    places = ("dnp3.al.index", "dnp3.al.range.start", "dnp3.al.range.stop")
    points = [point for field in places for point in packet.numbers(field)]
    for code, unit in zip(packet.numbers("dnp3.al.func"), packet.in_turn("dnp3.dst"), strict=False):
        if code in operations.DNP3_REQUESTS:
            yield Asked.of_points(operations.by_code("dnp3", code), _text(unit), points)


def _s7(packet: _Packet) -> Iterator[Asked]:
    jobs, groups, functions = (
        packet.in_turn(f"s7comm.param.{name}")
        for name in ("func", "userdata.funcgroup", "userdata.subfunc")
    )
    items = zip(
        packet.numbers("s7comm.param.item.area"),
        packet.in_turn("s7comm.param.item.db"),
        strict=False,
    )
    areas = {
        f"DB{db}" if area == _S7_DATA_BLOCK else _S7_AREAS.get(area, f"{area:#x}")
        for area, db in items
    }
    offsets = packet.numbers("s7comm.param.item.address.byte") if len(areas) == 1 else []
    control = "".join(packet.texts("s7comm.param.pistart.servicename")[:1])
    for kind in packet.numbers("s7comm.header.rosctr"):
        if kind == _S7_USER_DATA:
            yield Asked(operations.s7_user_data(next(groups) or 0, next(functions) or 0))
        elif (code := next(jobs)) is not None and kind == _S7_JOB:
            yield Asked.of_points(
                operations.s7_job(code, control), " ".join(sorted(areas)), offsets
            )


def _enip(packet: _Packet) -> Iterator[Asked]:
    for command in packet.numbers("enip.command"):
        yield Asked(operations.by_code("enip", command))
    # A request names either a class of objects or, to a Logix controller, a tag.
    classes, codes = packet.numbers("cip.class"), packet.numbers("cip.service")
    is_by_tag = len(classes) < len(codes)
    for code, class_ in zip(codes, packet.in_turn("cip.class"), strict=False):
        if code < _CIP_REPLY:
            unit = "" if is_by_tag else operations.cip_unit(class_)
            yield Asked(operations.cip(code, class_), unit)


def _iec104(packet: _Packet) -> Iterator[Asked]:
    units, objects = packet.in_turn("iec60870_asdu.addr"), packet.in_turn("iec60870_asdu.ioa")
    for code, unit, address in zip(
        packet.numbers("iec60870_asdu.typeid"), units, objects, strict=False
    ):
        if code >= _FIRST_IEC104_COMMAND:
            yield Asked(operations.by_code("iec104", code), _text(unit), address, 1)


def _text(unit: int | None) -> str:
    return "" if unit is None else str(unit)


_READERS: dict[str, Callable[[_Packet], Iterator[Asked]]] = {
    "modbus": _modbus,
    "dnp3": _dnp3,
    "s7comm": _s7,
    "enip": _enip,
    "iec104": _iec104,
}
