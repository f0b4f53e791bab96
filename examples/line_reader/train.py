"""Trains the line reader that ships in the package, and exports it to ONNX.

    apt-get install wamerican fonts-dejavu fonts-liberation fonts-freefont-ttf fonts-noto-core \
        fonts-roboto-unhinted fonts-lato fonts-inter fonts-linuxlibertine fonts-urw-base35 \
        fonts-open-sans fonts-crosextra-carlito fonts-crosextra-caladea fonts-cantarell fonts-firacode
    python train.py line_reader.onnx

`package.py` then converts the export and measures it.
"""

from __future__ import annotations

import argparse
import random

import numpy as np
import torch
from lines import ALPHABET, HEIGHT, TRAINING_FONTS, font_files, random_text, render
from torch import nn

COLUMNS_PER_STEP = 4


def conv_block(inputs: int, outputs: int, pool: tuple[int, int]) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(pool)
    )


class LineReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            conv_block(1, 16, (2, 2)),
            conv_block(16, 32, (2, 2)),
            conv_block(32, 64, (2, 1)),
            conv_block(64, 64, (2, 1)),
        )
        self.lstm = nn.LSTM(128, 96, bidirectional=True, batch_first=True)
        self.head = nn.Linear(192, 1 + len(ALPHABET))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        columns = self.front(image).flatten(1, 2).transpose(1, 2)
        scores: torch.Tensor = self.head(self.lstm(columns)[0])
        return scores.log_softmax(-1)


def make_batch(rng: random.Random, size: int) -> tuple[torch.Tensor, list[str]]:
    length = rng.randint(6, 26)
    texts = [random_text(rng, length) for _ in range(size)]
    pictures = [render(text, rng.choice(font_files(rng.choice(TRAINING_FONTS))), rng) for text in texts]
    # A few widths only: PyTorch prepares its convolutions anew for each.
    width = -(-max(picture.shape[1] for picture in pictures) // 32) * 32
    padded = [np.pad(picture, ((0, 0), (0, width - picture.shape[1])), mode="edge") for picture in pictures]
    return torch.from_numpy(np.stack(padded)[:, None]), texts


def train(steps: int, batch_size: int) -> LineReader:
    rng = random.Random(1)
    torch.manual_seed(1)
    model = LineReader()
    model.front.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        images, texts = make_batch(rng, batch_size)
        targets = torch.tensor([1 + ALPHABET.index(symbol) for text in texts for symbol in text])
        frames = (images.shape[3] // COLUMNS_PER_STEP,) * batch_size
        loss = nn.functional.ctc_loss(
            model(images).transpose(0, 1), targets, frames, tuple(map(len, texts)), zero_infinity=True
        )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo's line reader.")
    parser.add_argument("output", help="the ONNX file to write")
    parser.add_argument("--steps", type=int, default=12000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    torch.onnx.export(
        train(options.steps, batch_size=16),
        (torch.zeros(1, 1, HEIGHT, 128),),
        options.output,
        input_names=["image"],
        output_names=["log_probs"],
        dynamic_axes={"image": {0: "batch", 3: "width"}, "log_probs": {0: "batch", 1: "steps"}},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
