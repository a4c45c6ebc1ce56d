"""The web console, the JSON API and the server's metrics, all on one port."""
