"""Running commands in a network namespace of their own, and seeing where they connect."""

import re
import subprocess

from tests.support.waiting import program, unavailable

OWN_ADDRESS = "192.0.2.2"

# With loopback alone, a program that picks "the machine's address" would pick loopback by luck.
_SET_UP = f"""
ip link set lo up
ip link add plant type veth peer name nowhere
ip address add {OWN_ADDRESS}/24 dev plant
ip link set plant up
ip link set nowhere up
ip route add default via 192.0.2.1
exec "$@"
"""
_LOOPBACK = re.compile(r"127\.\d+\.\d+\.\d+|::1")
_DIALLED = re.compile(r'sin6?_port=htons\((\d+)\)[^"}]*"([^"]+)"')
_LISTENER = re.compile(r"listen\(\d+<(?:TCP|TCPv6):\[\[?(.*?)\]?(?::(\d+))?\]>")


def isolated():
    """The beginning of a command line. Nothing that the rest starts can reach another host."""
    program("ip")
    unshare = program("unshare"), "--net", "--map-root-user"
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("this user may not make network namespaces")
    return *unshare, "sh", "-ec", f"PATH=$PATH:/usr/sbin\n{_SET_UP}", "sh"


def isolated_and_traced(trace_path):
    calls = "--trace=connect,listen,sendto,sendmsg,sendmmsg"
    strace = program("strace"), "-f", "-yy", "-s0", "--seccomp-bpf", calls, "-o", trace_path
    return *isolated(), *strace


def endpoints_in(trace_path):
    """The hosts and ports that were dialled or sent to, and those that were listened on."""
    trace = trace_path.read_text(errors="replace")
    dialled = [(host, port) for port, host in _DIALLED.findall(trace)]
    return [
        {(host.removeprefix("::ffff:"), int(port or 0)) for host, port in found}
        for found in (dialled, _LISTENER.findall(trace))
    ]


def addresses_in(trace_path):
    return [{host for host, _ in endpoints} for endpoints in endpoints_in(trace_path)]


def beyond_loopback(addresses):
    return {address for address in addresses if not _LOOPBACK.fullmatch(address)}
