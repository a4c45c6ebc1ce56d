"""The values that shape a model of records. A model stores them all, and `learn` uses those.

Changing a default needs a migration that writes the old value into older models.
"""

from msgspec import Struct

from wheeltap_proto.times import MINUTE
from wheeltap_server.learn.fit import Schedule
from wheeltap_server.learn.networks.vlstm import Shape
from wheeltap_server.learn.records.baseline_config import BaselineConfig


class RecordConfig(Struct, frozen=True, kw_only=True):
    baseline: BaselineConfig = BaselineConfig()

    # Reading the history
    count_jitter: float = 0.25  # of a count's log: traffic is never quite as busy as in training
    count_slack: float = 1.5  # so that one more client does not make the other clients look odd
    cold_share: float = 0.15  # of the rows get low counts, as just after a start or a pause
    silence_factor: int = 3  # times the longest pause in training, as more time brings longer ones
    shortest_silence: int = 10 * MINUTE  # since logs are written in batches

    # An expert, which is small because an agent runs it on every record
    bins: int = 8  # quantiles of a number; with more, each would hold too few rows
    hidden: tuple[int, ...] = (64,)
    latent: int = 8
    schedule: Schedule = Schedule(steps=1500, batch=128, rate=8e-3)
    masked_share: float = 0.1  # of the fields are hidden in training, so it can do without any
    logit_limit: float = 10.0  # so no bin is quite impossible, and exp() needs no guard
    tail_power: float = 4.0  # of the density outside a field's range: traffic has heavy tails
    prototypes: int = 256  # at most, since each record is compared with all
    rows_a_prototype: int = 20  # on average, at least, to estimate its spread
    least_spread: float = 0.025  # of a number's log range, as one size may be sent every time
    category_weight: float = 20.0  # a cluster's categories hardly vary, so they count for much

    # The classifier
    shape: Shape = Shape(steps=4, embedding=48, hidden=32, latent=16, dropout=0.35)
    classifier_schedule: Schedule = Schedule(3000, 320, rate=9e-3, weight_decay=0.05, patience=10)
    pieces: int = 16  # of a number's encoding; classes differ more finely than normal does
    telling_values: int = 800  # single values that get an input each, which bounds the cost
    gain_pace: float = 5.0  # lets a field's gain move faster than the weights, at one rate
    compression_weight: float = 0.001  # weighted equally, as in the paper, these drown the classes
    alarm_weight: float = 2.5  # telling attack from normal matters more than naming it
    classifier_masked_share: float = 0.02  # of the fields, so that none is indispensable
    balance: float = 0.3  # a class n times rarer is repeated n to this power times; n would overfit
    close_outliers: int = 80  # in each batch: most are close, as those mark the boundary
    rough_outliers: int = 16
    outlier_discount: float = 2.0  # nats: new attacks are rarer than these are in training

    # Thresholds
    budget: float = 0.02  # of normal records may be flagged; grouping keeps strays from incidents
    caution: float = 1.5  # standard errors under it, so that unseen traffic stays within it too
    vae_share: float = 0.2  # of an expert's false alarms: the prototypes catch more with theirs
    # The classifier's share is the normal rows that it doubts, within these bounds. So where known
    # attacks are plain to see, most of the budget is spent on unknown ones.
    classifier_shares: tuple[float, float] = (0.25, 0.95)
    doubt: float = -1.5  # log odds: about one chance in five of an attack

    # Replay
    memory_clusters: int = 512  # of one lesson, at most
    rows_a_memory_cluster: int = 8  # on average; with fewer, rare kinds get no cluster at all
    memory_bins: int = 48  # quantiles of a number, at most; with 8, a classifier loses 6 points
    rows_a_memory_bin: int = 16  # on average, or the bins would spell out the rows
    remembered_attacks: int = 20_000  # rows at most, split evenly among the classes
    small_lessons_share: float = 0.1  # of the replay is split evenly, so that none is drowned
    safe_dulling: float = 0.05  # of mixed-up records, which retraining may cost: half the verdict's
    distilled_rows: int = 30_000  # generated to retrain the classifier on,
    disputed_share: float = 0.2  # with at least this share of the lessons that it must learn
    distillation_schedule: Schedule = Schedule(600, 320, rate=3e-3, weight_decay=0.05)

    # The router
    router_hidden: int = 64
    router_schedule: Schedule = Schedule(steps=1200, batch=256, rate=8e-3)
    replayed_rows: int = 8000  # of each expert, so that a small regime is not outvoted
