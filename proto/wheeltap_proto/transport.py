"""gRPC settings that both ends of a connection must agree on."""

import grpc

# Every server's certificate carries this name, and only the server's own CA is trusted. So a
# server is recognised under any address that reaches it, behind NAT too.
SERVER_NAME = "server.wheeltap.internal"
MAX_MESSAGE_BYTES = 8 << 20  # to the server; the health of 5000 assets is about a third of it

_KEEPALIVE = (
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),  # without it a frozen link goes unnoticed for a minute
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
)
SERVER_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.max_concurrent_streams", 8),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.compression_enabled_algorithms_bitset", 1),  # none, so that nothing swells on arrival
    ("grpc.server_handshake_timeout_ms", 30_000),
    ("grpc.max_connection_idle_ms", 60_000),
    ("grpc.so_reuseport", 0),  # or a second server would share the port without a word
)
CLIENT_OPTIONS = (
    *_KEEPALIVE,
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.max_receive_message_length", 64 << 20),  # an assignment of 5000 assets is one message
    ("grpc.enable_http_proxy", 0),  # a proxy set for other programs is not ours to contact
    ("grpc.use_local_subchannel_pool", 1),  # a new channel is a new attempt, with no old back-off
    ("grpc.service_config_disable_resolution", 1),
)


def open_channel(address: str, ca: bytes, key_and_certificate: bytes) -> grpc.Channel:
    credentials = grpc.ssl_channel_credentials(ca, key_and_certificate, key_and_certificate)
    return grpc.secure_channel(address, credentials, CLIENT_OPTIONS)
