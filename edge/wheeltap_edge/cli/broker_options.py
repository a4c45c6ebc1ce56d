"""The command-line options that say how to reach a broker."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wheeltap_edge.cli.command import read_secret

if TYPE_CHECKING:
    from wheeltap_edge.mqtt.broker import BrokerOptions

Url = Annotated[
    str, typer.Option("--broker", metavar="URL", help="mqtt://, mqtts://, ws:// or wss://.")
]
User = Annotated[str | None, typer.Option("--broker-user", help="User name at the broker.")]
PasswordFile = Annotated[
    Path | None,
    typer.Option("--broker-password-file", help="Holds the password; or WHEELTAP_BROKER_PASSWORD."),
]
Ca = Annotated[Path | None, typer.Option("--broker-ca", help="The CA of the broker's certificate.")]
Certificate = Annotated[Path | None, typer.Option("--broker-cert", help="A client certificate.")]
Key = Annotated[Path | None, typer.Option("--broker-key", help="The client certificate's key.")]
Version = Annotated[Literal["3.1.1", "5"], typer.Option("--mqtt-version", help="MQTT version.")]


def gather(
    broker: Url,
    broker_user: User = None,
    broker_password_file: PasswordFile = None,
    broker_ca: Ca = None,
    broker_cert: Certificate = None,
    broker_key: Key = None,
    mqtt_version: Version = "3.1.1",
) -> "BrokerOptions":
    from wheeltap_edge.mqtt.broker import BrokerOptions

    # There is no option for the password itself: any user can read a command line.
    password = read_secret(broker_password_file) or os.environ.get("WHEELTAP_BROKER_PASSWORD")
    return BrokerOptions(
        broker, broker_user, password, broker_ca, broker_cert, broker_key, mqtt_version
    )
