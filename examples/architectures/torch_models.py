"""Well-known bidirectional architectures in PyTorch, with random weights."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from cases import VOCABULARY, Array, Sampler, draw, frames, save, tokens
from torch import Tensor, nn

WIDTH, HIDDEN, CLASSES = 10, 12, 6


def lstm(inputs: int, hidden: int = HIDDEN, layers: int = 1, both: bool = True) -> nn.LSTM:
    return nn.LSTM(inputs, hidden, layers, batch_first=True, bidirectional=both)


def gru(inputs: int, layers: int = 1) -> nn.GRU:
    return nn.GRU(inputs, HIDDEN, layers, batch_first=True, bidirectional=True)


class PlainRnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.RNN(WIDTH, HIDDEN, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * HIDDEN, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rnn(x)[0]).softmax(-1)


class SbuLstm(nn.Module):
    """Bidirectional layers under a forward one, whose last step is the forecast."""

    def __init__(self) -> None:
        super().__init__()
        self.both, self.top = lstm(WIDTH, layers=2), lstm(2 * HIDDEN, WIDTH, both=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.top(self.both(x)[0])[0][:, -1]


class CharWordTagger(nn.Module):
    """The emission scores of a BiLSTM-CRF. A word is its embedding and the final states over its characters."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.characters = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(VOCABULARY, 5)
        self.spelling, self.sentence = lstm(5, 4), lstm(WIDTH + 8)
        self.head = nn.Linear(2 * HIDDEN, CLASSES)

    def forward(self, words: Tensor, characters: Tensor) -> Tensor:
        final = self.spelling(self.characters(characters.flatten(0, 1)))[1][0]
        spelled = torch.cat([final[0], final[1]], -1).reshape(words.shape[0], words.shape[1], 8)
        return self.head(self.sentence(torch.cat([self.words(words), spelled], -1))[0])


class TagLm(nn.Module):
    """A two-layer BiGRU tagger; the states of two language models join after the first layer."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.forward_model, self.backward_model = lstm(WIDTH, 8, both=False), lstm(WIDTH, 8, both=False)
        self.first, self.second = gru(WIDTH), gru(2 * HIDDEN + 16)
        self.head = nn.Linear(2 * HIDDEN, CLASSES)

    def forward(self, words: Tensor) -> Tensor:
        x = self.embedding(words)
        states = [self.first(x)[0], self.forward_model(x)[0], self.backward_model(x.flip(1))[0].flip(1)]
        return self.head(self.second(torch.cat(states, -1))[0])


class AttentionPooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.encoder = nn.Embedding(VOCABULARY, WIDTH), lstm(WIDTH)
        self.score, self.head = nn.Linear(2 * HIDDEN, 1), nn.Linear(2 * HIDDEN, CLASSES)

    def forward(self, words: Tensor) -> Tensor:
        states = self.encoder(self.embedding(words))[0]
        return self.head((self.score(states.tanh()).softmax(1) * states).sum(1))


class Highway(nn.Module):
    """Eight layers in alternating directions, each gated against its input."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(lstm(WIDTH, WIDTH, both=False) for _ in range(8))
        self.gates = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(8))

    def forward(self, x: Tensor) -> Tensor:
        for depth, (layer, gate) in enumerate(zip(self.layers, self.gates, strict=True)):
            y = layer(x.flip(1))[0].flip(1) if depth % 2 else layer(x)[0]
            share = gate(x).sigmoid()
            x = share * y + (1 - share) * x
        return x


class DenselyConnected(nn.Module):
    """Twenty layers, each reading the input and every layer below it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(lstm(WIDTH + 4 * depth, 2) for depth in range(20))
        self.head = nn.Linear(WIDTH + 80, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)[0]], -1)
        return self.head(x.mean(1))


class GnmtEncoder(nn.Module):
    """One bidirectional layer under seven forward ones, with residuals from the third."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.first = nn.Embedding(VOCABULARY, WIDTH), lstm(WIDTH)
        self.second = lstm(2 * HIDDEN, both=False)
        self.rest = nn.ModuleList(lstm(HIDDEN, both=False) for _ in range(6))

    def forward(self, words: Tensor) -> Tensor:
        x = self.second(self.first(self.embedding(words))[0])[0]
        for layer in self.rest:
            x = x + layer(x)[0]
        return x


class AttentiveDecoder(nn.Module):
    """A greedy GRU decoder that writes two symbols more than it read. Scripted, so that it exports as a Loop."""

    def __init__(self) -> None:
        super().__init__()
        size = 2 * HIDDEN
        self.embedding, self.query = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(size, size)
        self.from_input, self.from_state = nn.Linear(WIDTH + size, 3 * size), nn.Linear(size, 3 * size)
        self.head = nn.Linear(size, VOCABULARY)

    def forward(self, memory: Tensor) -> Tensor:
        state = memory.mean(1)
        symbol = torch.zeros(memory.size(0), dtype=torch.long)
        scores = torch.zeros(memory.size(0), 0, self.head.out_features)
        for _ in range(memory.size(1) + 2):
            attention = (memory @ self.query(state).unsqueeze(2)).softmax(1)
            x = self.from_input(torch.cat([self.embedding(symbol), (attention * memory).sum(1)], 1))
            (x_reset, x_update, x_new), (reset, update, new) = x.chunk(3, 1), self.from_state(state).chunk(3, 1)
            candidate = (x_new + (x_reset + reset).sigmoid() * new).tanh()
            state = candidate + (x_update + update).sigmoid() * (state - candidate)
            score = self.head(state)
            symbol = score.argmax(1)
            scores = torch.cat([scores, score.unsqueeze(1)], 1)
        return scores


class Lemmatiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.encoder = nn.Embedding(VOCABULARY, WIDTH), gru(WIDTH, layers=2)
        self.decoder = torch.jit.script(AttentiveDecoder())

    def forward(self, characters: Tensor) -> Tensor:
        return self.decoder(self.encoder(self.embedding(characters))[0])


class RowsThenColumns(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rows = nn.RNN(3, HIDDEN, batch_first=True, bidirectional=True)
        self.columns = nn.RNN(2 * HIDDEN, 4, batch_first=True, bidirectional=True)

    def forward(self, image: Tensor) -> Tensor:
        batch, width, height, _ = image.shape
        x = self.rows(image.transpose(1, 2).flatten(0, 1))[0].reshape(batch, height, width, 2 * HIDDEN)
        return self.columns(x.transpose(1, 2).flatten(0, 1))[0].reshape(batch, width, height, 8)


class Crnn(nn.Module):
    """Log-probabilities for CTC, one frame for every two columns."""

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(4, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d((2, 1)),
        )  # fmt: skip
        self.encoder, self.head = lstm(24, layers=2), nn.Linear(2 * HIDDEN, CLASSES, bias=False)

    def forward(self, line: Tensor) -> Tensor:
        x = self.front(line.permute(0, 3, 2, 1)).flatten(1, 2).transpose(1, 2)
        return self.head(self.encoder(x)[0]).log_softmax(-1)


def spelled_words(rng: np.random.Generator, batch: int, steps: int) -> list[Array]:
    return [*tokens(rng, batch, steps), rng.integers(1, VOCABULARY, (batch, steps, 6))]


def pictures(height: int, channels: int, stride: int) -> Sampler:
    return lambda rng, batch, steps: [rng.standard_normal((batch, stride * steps, height, channels), dtype=np.float32)]


MODELS: dict[str, tuple[Callable[[], nn.Module], Sampler]] = {
    "plain_rnn": (PlainRnn, frames(WIDTH)),
    "sbu_lstm": (SbuLstm, frames(WIDTH)),
    "char_word_crf": (CharWordTagger, spelled_words),
    "taglm": (TagLm, tokens),
    "attention_pooling": (AttentionPooling, tokens),
    "highway": (Highway, frames(WIDTH)),
    "densely_connected": (DenselyConnected, frames(WIDTH)),
    "gnmt_encoder": (GnmtEncoder, tokens),
    "lemmatiser": (Lemmatiser, tokens),
    "rows_then_columns": (RowsThenColumns, pictures(5, 3, 1)),
    "crnn_ctc": (Crnn, pictures(16, 1, 2)),
}


def export(name: str, folder: Path) -> None:
    build, sampler = MODELS[name]
    torch.manual_seed(0)
    model, inputs = build().eval(), draw(sampler)
    tensors = [tuple(map(torch.from_numpy, sample)) for sample in inputs]
    names = [f"x{index}" for index in range(len(inputs[0]))]
    file = io.BytesIO()
    # The TorchScript exporter, because the default one takes neither a scripted loop nor nn.RNN at a free length.
    torch.onnx.export(
        torch.jit.trace(model, tensors[0]), tensors[0], file, dynamo=False, input_names=names, output_names=["y"],
        dynamic_axes={name: {0: "batch", 1: "steps"} for name in names},
    )  # fmt: skip
    with torch.no_grad():
        outputs = [[model(*sample).numpy()] for sample in tensors]
    save(folder, onnx.load_from_string(file.getvalue()), inputs, outputs)
