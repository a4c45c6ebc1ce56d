"""`wheeltap user`."""

from wheeltap_edge.cli.command import App
from wheeltap_server.api import users as ops
from wheeltap_server.cli.remote.common import Remote, relay

app = App("Let people into the console, and programs into its API.")


@app.add
def add(server: Remote, command: ops.AddUser) -> None:
    """Add a user, and print a link at which they choose their password."""
    server.perform(command)
    link = None if command.password else server.perform(ops.CreateLink(command.user))
    invitation = [f"this link signs them in once, within an hour: {link}"] if link else []
    server.tell(link, f"added the {command.role} {command.user}", *invitation)


relay(
    app,
    "list",
    ops.ListUsers,
    {
        "USER": lambda user: user.name,
        "ROLE": lambda user: user.role,
        "PASSWORD": lambda user: "set" if user.has_password else None,
        "TOKENS EXPIRE": lambda user: tuple(f"{end:%F}" for end in user.tokens),
    },
)
relay(app, "change", ops.ChangeUser, "saved {user}")
relay(app, "link", ops.CreateLink, "{}")
relay(app, "token", ops.CreateApiToken, "{}")
relay(app, "revoke", ops.RevokeUser, "{user} is signed out everywhere, and has no tokens")
relay(app, "remove", ops.RemoveUser, "{user} is removed")
