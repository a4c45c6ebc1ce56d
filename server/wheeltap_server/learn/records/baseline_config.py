"""The values that shape a network's baseline. They are part of a record model's config."""

from msgspec import Struct

from wheeltap_proto.times import DAY, MINUTE, SECOND


class BaselineConfig(Struct, frozen=True, kw_only=True):
    # What is routine
    settling: float = 0.25  # of a host's flows, by which one in a plant has met all its peers
    late_peers: int = 5  # met only after that
    late_reads: int = 3  # likewise, of the addresses that a conversation reads
    dynamic_ports: int = 5  # high ports between one pair, which then stand for any,
    flows_on_dynamic_port: int = 3  # if each had no more flows than this: a service has more
    persistent: int = 10 * MINUTE  # a connection that stays open so long may stay open for weeks

    # What is regular. A person's traffic must not pass for it, or each evening would alarm.
    rows_for_pulse: int = 10
    periods_for_pulse: int = 5  # at least, in the baseline
    pulse_share: float = 0.9  # of the time lies in gaps of at most
    pulse_jitter: float = 1.5  # times the usual one, where random traffic has about 0.7,
    pulse_slack: int = 10 * SECOND  # or of at most this
    stop_factor: int = 3  # times its longest gap is a stop,
    shortest_stop: int = 2 * MINUTE  # but not less, since logs list a flow some time after its end
    span_for_later_pulse: int = DAY  # of an update, as a visitor that was approved may leave again

    # How odd the networks may find a conversation
    usual_shares: tuple[float, ...] = (0.9, 0.99, 1.0)  # of its flows, in turn until it is quiet
    usual_margin: float = 1.5  # times their score, as those flows were trained on
    headroom: float = 1.3  # for the same reason, they are judged at a lower opening level
