"""The operations of industrial protocols: one name for each, whichever tool dissected it, and its
effect on the device. The names are Zeek's and ICSNPP's, so that one model serves every tool."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from wheeltap_edge.formats.flow_fields import Request
from wheeltap_proto.traffic import OTHER, PROGRAM_TRANSFER, READ, RESTART, STOP, WRITE

DNP3_REQUESTS = range(1, 129)  # of its function codes; the others confirm or respond

Ends = tuple[str, str, str, float, float]  # source, destination, protocol, and their ports


class Operation(NamedTuple):
    service: str
    name: str
    effect: str


class Asked(NamedTuple):
    """An operation, and what it was asked of."""

    operation: Operation
    unit: str = ""
    address: float | None = None
    quantity: float | None = None

    @classmethod
    def of_points(cls, operation: Operation, unit: str, points: Sequence[float]) -> Self:
        span = (min(points), max(points) - min(points) + 1) if points else ()
        return cls(operation, unit, *span)

    def request(self, start: float, uid: str, ends: Ends) -> Request:
        service, name, effect = self.operation
        return Request(
            start, uid, *ends, service, name, effect, self.unit, self.address, self.quantity
        )


def _table(service: str, by_effect: dict[str, dict[int, str]]) -> dict[int, Operation]:
    return {
        code: Operation(service, name, effect)
        for effect, names in by_effect.items()
        for code, name in names.items()
    }


# fmt: off
_MODBUS = _table("modbus", {
    READ: {
        1: "READ_COILS", 2: "READ_DISCRETE_INPUTS", 3: "READ_HOLDING_REGISTERS",
        4: "READ_INPUT_REGISTERS", 7: "READ_EXCEPTION_STATUS", 11: "GET_COMM_EVENT_COUNTER",
        12: "GET_COMM_EVENT_LOG", 17: "REPORT_SLAVE_ID", 20: "READ_FILE_RECORD",
        24: "READ_FIFO_QUEUE", 43: "ENCAP_INTERFACE_TRANSPORT", 127: "REPORT_LOCAL_ADDRESS",
    },
    WRITE: {
        5: "WRITE_SINGLE_COIL", 6: "WRITE_SINGLE_REGISTER", 15: "WRITE_MULTIPLE_COILS",
        16: "WRITE_MULTIPLE_REGISTERS", 21: "WRITE_FILE_RECORD", 22: "MASK_WRITE_REGISTER",
        23: "READ_WRITE_MULTIPLE_REGISTERS",
    },
    RESTART: {19: "RESET_COMM_LINK_884_U84"},
    PROGRAM_TRANSFER: {
        9: "PROGRAM_484", 13: "PROGRAM_584_984", 18: "PROGRAM_884_U84", 40: "PROGRAM_CONCEPT",
        90: "PROGRAM_UNITY", 125: "FIRMWARE_REPLACEMENT", 126: "PROGRAM_584_984_2",
    },
    OTHER: {
        8: "DIAGNOSTICS", 10: "POLL_484", 14: "POLL_584_984", 41: "MULTIPLE_FUNCTION_CODES",
        91: "OBJECT_MESSAGING",
    },
})
_DIAGNOSTICS = {1: RESTART, 4: STOP}  # restart communications; force listen-only mode

_DNP3 = _table("dnp3", {
    READ: {1: "READ", 28: "GET_FILE_INFO"},
    WRITE: {
        2: "WRITE", 3: "SELECT", 4: "OPERATE", 5: "DIRECT_OPERATE", 6: "DIRECT_OPERATE_NR",
        9: "FREEZE_CLEAR", 10: "FREEZE_CLEAR_NR", 15: "INITIALIZE_DATA", 19: "SAVE_CONFIG",
        22: "ASSIGN_CLASS", 27: "DELETE_FILE",
    },
    STOP: {18: "STOP_APPL"},
    RESTART: {13: "COLD_RESTART", 14: "WARM_RESTART", 16: "INITIALIZE_APPL", 17: "START_APPL"},
    PROGRAM_TRANSFER: {25: "OPEN_FILE", 31: "ACTIVATE_CONFIG"},
    OTHER: {
        7: "IMMED_FREEZE", 8: "IMMED_FREEZE_NR", 11: "FREEZE_AT_TIME", 12: "FREEZE_AT_TIME_NR",
        20: "ENABLE_UNSOLICITED", 21: "DISABLE_UNSOLICITED", 23: "DELAY_MEASURE",
        24: "RECORD_CURRENT_TIME", 26: "CLOSE_FILE", 29: "AUTHENTICATE_FILE", 30: "ABORT_FILE",
        32: "AUTHENTICATE_REQ", 33: "AUTHENTICATE_REQ_NR",
    },
})

_S7_JOBS = _table("s7comm", {
    READ: {0x04: "Read Variable"},
    WRITE: {0x05: "Write Variable", 0x28: "PLC Control"},
    STOP: {0x29: "PLC Stop"},
    PROGRAM_TRANSFER: {
        0x1A: "Request Download", 0x1B: "Download Block", 0x1C: "Download Ended",
        0x1D: "Start Upload", 0x1E: "Upload", 0x1F: "End Upload",
    },
    OTHER: {0x00: "CPU Services", 0xF0: "Setup Communication"},
})
_S7_CONTROLS = {"P_PROGRAM": RESTART} | dict.fromkeys(("_INSE", "_INS2", "_DELE"), PROGRAM_TRANSFER)
_S7_USER_DATA = _table("s7comm", {  # by the group of functions, and the function
    READ: {
        0x101: "Block Status", 0x102: "Variable Status", 0x113: "Block Status v2",
        0x201: "Cyclic Transfer", 0x205: "Change Driven Transfer", 0x301: "List Blocks",
        0x302: "List Blocks of Type", 0x303: "Get Block Info", 0x401: "Read SZL",
        0x40D: "ALARM Query", 0x701: "Read Clock", 0x703: "Read Clock (Following)",
    },
    WRITE: {0x108: "Modify Variable", 0x109: "Force", 0x702: "Set Clock", 0x704: "Set Clock (2)"},
    STOP: {0x10A: "Breakpoint", 0x10C: "Memory Reset"},
    OTHER: {
        0x204: "Unsubscribe", 0x402: "Message Service", 0x40E: "ALARM ACK", 0x501: "PLC Password",
    },
})

_ENIP = _table("enip", {
    READ: {0x04: "List Services", 0x63: "List Identity", 0x64: "List Interfaces"},
    OTHER: {
        0x00: "NOP", 0x65: "Register Session", 0x66: "Unregister Session", 0x6F: "Send RR Data",
        0x70: "Send Unit Data",
    },
})
_CIP = _table("cip", {
    READ: {
        0x01: "Get Attributes All", 0x03: "Get Attribute List", 0x0E: "Get Attribute Single",
        0x11: "Find Next Object Instance", 0x18: "Get Member", 0x4C: "Read Tag",
        0x52: "Read Tag Fragmented", 0x55: "Get Instance Attribute List",
    },
    WRITE: {
        0x02: "Set Attributes All", 0x04: "Set Attribute List", 0x08: "Create", 0x09: "Delete",
        0x0D: "Apply Attributes", 0x10: "Set Attribute Single", 0x15: "Restore", 0x16: "Save",
        0x19: "Set Member", 0x1A: "Insert Member", 0x1B: "Remove Member", 0x4D: "Write Tag",
        0x4E: "Read Modify Write Tag", 0x53: "Write Tag Fragmented",
    },
    STOP: {0x07: "Stop"},
    RESTART: {0x05: "Reset", 0x06: "Start"},
    OTHER: {
        0x0A: "Multiple Service Packet", 0x17: "No Operation", 0x4B: "Execute PCCC",
        0x54: "Forward Open", 0x5B: "Large Forward Open",
    },
})
CONNECTION_MANAGER, _FILE = 0x06, 0x37  # classes of CIP objects that give codes their own meaning
_CIP_BY_CLASS = {
    CONNECTION_MANAGER: _table("cip", {OTHER: {0x4E: "Forward Close", 0x52: "Unconnected Send"}}),
    _FILE: _table("cip", {PROGRAM_TRANSFER: {
        0x4B: "Initiate Upload", 0x4C: "Initiate Download", 0x4F: "Upload Transfer",
        0x50: "Download Transfer",
    }}),
}

_IEC104 = _table("iec104", {
    READ: {100: "C_IC_NA_1", 101: "C_CI_NA_1", 102: "C_RD_NA_1"},
    WRITE: {
        45: "C_SC_NA_1", 46: "C_DC_NA_1", 47: "C_RC_NA_1", 48: "C_SE_NA_1", 49: "C_SE_NB_1",
        50: "C_SE_NC_1", 51: "C_BO_NA_1", 58: "C_SC_TA_1", 59: "C_DC_TA_1", 60: "C_RC_TA_1",
        61: "C_SE_TA_1", 62: "C_SE_TB_1", 63: "C_SE_TC_1", 64: "C_BO_TA_1", 103: "C_CS_NA_1",
        110: "P_ME_NA_1", 111: "P_ME_NB_1", 112: "P_ME_NC_1", 113: "P_AC_NA_1",
    },
    RESTART: {105: "C_RP_NA_1"},
    PROGRAM_TRANSFER: {120: "F_FR_NA_1", 121: "F_SR_NA_1", 123: "F_LS_NA_1", 125: "F_SG_NA_1"},
    OTHER: {107: "C_TS_TA_1", 122: "F_SC_NA_1", 124: "F_AF_NA_1", 127: "F_SC_NB_1"},
})
# fmt: on

_TABLES = {
    "modbus": _MODBUS,
    "dnp3": _DNP3,
    "s7comm": _S7_JOBS,
    "enip": _ENIP,
    "cip": _CIP,
    "iec104": _IEC104,
}


def by_code(service: str, code: int) -> Operation:
    return _TABLES[service].get(code) or Operation(service, f"unknown-{code}", OTHER)


@lru_cache(maxsize=1024)
def by_name(service: str, name: str) -> Operation:
    """Tools differ in case and spaces, and call a code that they do not know `unknown-CODE`."""
    if (code := name.removeprefix("unknown-")).isdecimal():
        return by_code(service, int(code))
    alike = (each for each in _TABLES[service].values() if _letters(each.name) == _letters(name))
    return next(alike, Operation(service, name, OTHER))


def modbus_diagnostics(subfunction: int | None) -> Operation:
    return _MODBUS[8]._replace(effect=_DIAGNOSTICS.get(subfunction or 0, OTHER))


def s7_job(code: int, control: str = "") -> Operation:
    """`control` is the service that a PLC Control asks for."""
    job = by_code("s7comm", code)
    return job._replace(effect=_S7_CONTROLS.get(control, WRITE)) if job.effect == WRITE else job


def s7_user_data(group: int, function: int) -> Operation:
    found = _S7_USER_DATA.get(group << 8 | function)
    return found or Operation("s7comm", f"User Data {group}.{function}", OTHER)


def cip(code: int, class_: int | None) -> Operation:
    return _CIP_BY_CLASS.get(class_ or 0, {}).get(code) or by_code("cip", code)


def cip_by_name(name: str, class_: int | None) -> Operation:
    named = by_name("cip", name)
    return next((cip(code, class_) for code, each in _CIP.items() if each == named), named)


def cip_unit(class_: int | None) -> str:
    return "" if class_ is None else f"class {class_:#04x}"


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()
