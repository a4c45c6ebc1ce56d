"""Passwords for brokers, and certificates for them and their clients from a CA of our own."""

import subprocess
from datetime import timedelta

from tests.support.waiting import program
from wheeltap_proto.credentials import key_to_pem
from wheeltap_server.fleet.access.authority import Authority, Subject


def write_passwords(folder, **passwords):
    path = folder / "passwords"
    path.write_text("".join(f"{user}:{password}\n" for user, password in passwords.items()))
    subprocess.run([program("mosquitto_passwd"), "-U", path], check=True)
    return path


class Certificates:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._authority = Authority(folder / "authority.pem")
        self._folder = folder
        self.ca = folder / "ca.crt"

    def issue(self, name, *hosts):
        """The paths of a certificate and its key: a server's if it has `hosts`."""
        subject = Subject("server" if hosts else "client", name)
        made = self._authority.issue(subject, timedelta(days=1), hosts)
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        self.ca.write_bytes(made.ca_pem)
        key.write_bytes(key_to_pem(made.key))
        certificate.write_bytes(made.own_pem.removeprefix(key.read_bytes()))
        return certificate, key
