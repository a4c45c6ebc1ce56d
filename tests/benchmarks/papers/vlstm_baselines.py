"""The methods that Zhou et al. (2021) compare, and their VLSTM as they state it.

Each takes min-max and one-hot features, learns the classes (0 is normal), and gives a function
from rows to the classes' probabilities. The paper gives no sizes, so all of these are assumed.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from torch import nn
from torch.nn import functional

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.networks.vae import perceptron
from wheeltap_server.learn.networks.vlstm import Shape, Vlstm


class ConstantRate(Schedule, frozen=True):
    def rate_at(self, done):
        return self.rate


STEPS, HIDDEN = 4, 64
_SCHEDULE = ConstantRate(steps=2000, batch=256, rate=0.005)
_ACTIVE_SHARE, _SPARSITY_WEIGHT = 0.1, 0.1


def scaled(train, test):
    """Scaled by the training rows' range, and padded to a whole number of steps."""
    train, test = (pd.get_dummies(part.drop(columns="class")) for part in (train, test))
    test = test.reindex(columns=train.columns, fill_value=0)
    train, test = train.to_numpy(np.float32), test.to_numpy(np.float32)
    low, width = train.min(0), np.maximum(np.ptp(train, axis=0), 1e-9)
    padding = ((0, 0), (0, -train.shape[1] % STEPS))
    return [torch.tensor(np.pad(((x - low) / width).clip(0, 1), padding)) for x in (train, test)]


class Recurrent(nn.Module):
    def __init__(self, front, width, classes):
        super().__init__()
        self.front = front
        self.lstm = nn.LSTM(width, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, classes)

    def forward(self, rows):
        return self.output(self.lstm(self.front(rows))[0][:, -1])


def lstm(rows, labels):
    front = nn.Unflatten(1, (STEPS, -1))
    return _classify(Recurrent(front, rows.shape[1] // STEPS, _count(labels)), rows, labels)


def cnn_lstm(rows, labels):
    channels = 8
    front = nn.Sequential(
        nn.Unflatten(1, (1, -1)),
        nn.Conv1d(1, channels, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool1d(2),
    )
    return _classify(Recurrent(front, rows.shape[1] // 2, _count(labels)), rows, labels)


def stacked_sparse_autoencoder(rows, labels):
    """Two layers, each first trained to rebuild its input from few active units."""
    layers, inputs = [], rows
    for width in (2 * HIDDEN, HIDDEN):
        layers.append(_sparse_layer(inputs, width))
        inputs = layers[-1](inputs).detach()
    return _classify(nn.Sequential(*layers, perceptron([HIDDEN, _count(labels)])), rows, labels)


def stated_vlstm(rows, labels, progress):
    """The product's network with no embedding, and the three losses weighted equally."""
    shape = Shape(STEPS, embedding=rows.shape[1] // STEPS, hidden=HIDDEN, latent=32)
    network = Vlstm(rows.shape[1], rows.shape[1], _count(labels), shape)
    network.embedding = nn.Identity()  # each step reads its own part of the features

    def loss(batch, wanted):
        done = network.run(batch, batch)
        return {
            "classification": functional.cross_entropy(done.logits, wanted),
            "reconstruction": done.reconstruction.mean(),
            "KL": done.divergence.mean(),
        }

    fit(network, loss, [rows, labels], _SCHEDULE, progress=progress)
    return network


def probabilities(network):
    return lambda rows: network(rows).softmax(1).detach().numpy()


def _from_sklearn(kind):
    def method(rows, labels):
        model = kind()
        if "random_state" in model.get_params():
            model.set_params(random_state=torch.initial_seed())
        model.fit(rows.numpy(), labels.numpy())
        return lambda unseen: model.predict_proba(unseen.numpy())

    return method


def _sparse_layer(rows, width):
    encoder = nn.Sequential(nn.Linear(rows.shape[1], width), nn.Sigmoid())
    decoder = nn.Linear(width, rows.shape[1])

    def loss(batch):
        code = encoder(batch)
        active = code.mean(0)
        sparsity = functional.binary_cross_entropy(active, torch.full_like(active, _ACTIVE_SHARE))
        rebuilt = functional.binary_cross_entropy_with_logits(decoder(code), batch)
        return {"reconstruction": rebuilt, "sparsity": _SPARSITY_WEIGHT * sparsity}

    fit(nn.ModuleList([encoder, decoder]), loss, [rows], Schedule(500, 256, 0.005))
    return encoder


def _classify(network, rows, labels):
    def loss(batch, wanted):
        return {"classification": functional.cross_entropy(network(batch), wanted)}

    fit(network, loss, [rows, labels], _SCHEDULE)
    return probabilities(network)


def _count(labels):
    return int(labels.max()) + 1


BASELINES = {
    "Naive Bayes": _from_sklearn(GaussianNB),
    "Random forest": _from_sklearn(RandomForestClassifier),
    "AdaBoost": _from_sklearn(AdaBoostClassifier),
    "LSTM": lstm,
    "CNN-LSTM": cnn_lstm,
    "Stacked sparse autoencoder": stacked_sparse_autoencoder,
}
