"""A real broker on loopback, and a plain client to talk to it."""

import getpass
import json
import subprocess
import threading

import paho.mqtt.client as mqtt

from tests.support.waiting import eventually, free_port, is_listening, program


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = folder
        self._clients = []
        folder.mkdir(exist_ok=True)
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 1000000\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_location {folder}/\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def client(self, *topics):
        self._clients.append(Client(self.port, topics, f"test-{len(self._clients)}"))
        return self._clients[-1]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        for client in self._clients:
            client.close()
        self.stop()


class Client:
    """Keeps every message on its topics, also across a restart of the broker."""

    def __init__(self, port, topics, name):
        self.messages = []
        ready = threading.Event()
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.paho.reconnect_delay_set(1, 1)
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: ready.set()
        filters = [(topic, 1) for topic in topics or ["unused"]]
        self.paho.on_connect = lambda *_: self.paho.subscribe(filters)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        assert ready.wait(30)

    def publish(self, topic, payload, qos=1, retain=False):
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        return self.paho.publish(topic, body, qos, retain)

    def payloads(self, pattern="#"):
        return [m.payload for m in self.messages[:] if mqtt.topic_matches_sub(pattern, m.topic)]

    def json(self, pattern="#"):
        return [json.loads(payload) for payload in self.payloads(pattern)]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
