"""The contracts between server, agents, model files and MQTT subscribers."""
