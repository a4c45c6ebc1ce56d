"""The agent's connection to its broker, which its MQTT source and sink share."""
