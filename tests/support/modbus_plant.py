"""Records a real Modbus server and its masters in the current folder. Run it in a namespace."""

import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from pymodbus.client import ModbusTcpClient
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from tests.support.waiting import eventually

PLC, MASTER, STRANGER = "127.0.0.20", "127.0.0.10", "127.0.0.66"


@contextmanager
def recording(path):
    """dumpcap starts and flushes in its own time, so the file must show a marker at each end."""

    def is_marked(marker):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(marker, ("127.0.0.1", 9))
        return path.exists() and marker in path.read_bytes()

    command = "dumpcap", "-q", "-i", "lo", "-f", "not icmp", "-w", path
    with subprocess.Popen(command) as dumpcap:
        try:
            eventually(lambda: is_marked(b"it has begun"))
            yield
            eventually(lambda: is_marked(b"it has ended"))
        finally:
            dumpcap.terminate()


def client(address):
    return ModbusTcpClient(PLC, source_address=(address, 0))


def poll(master, times):
    for _ in range(times):
        assert not master.read_holding_registers(0, count=10).isError()
        time.sleep(0.005)


def main():
    device = SimDevice(1, [SimData(0, count=100, values=7, datatype=DataType.REGISTERS)])
    serve = {"context": device, "address": (PLC, 502)}
    threading.Thread(target=StartTcpServer, kwargs=serve, daemon=True).start()
    master = client(MASTER)
    with recording(Path("normal.pcapng")):
        eventually(master.connect)
        poll(master, 60)
    with recording(Path("later.pcapng")), client(STRANGER) as stranger:
        poll(master, 30)
        assert not master.write_register(4, 999).isError()
        poll(stranger, 1)
        poll(master, 30)


if __name__ == "__main__":
    main()
