"""Where bytes come from: MQTT and followed log files."""
