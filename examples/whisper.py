#!/usr/bin/env python3
"""Runs Whisper's encoder through the library's example, on a synthetic sound, and compares the result with PyTorch's.

It needs torch and transformers, which fetch the model on first use.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import WhisperFeatureExtractor, WhisperModel
from transformers.utils import cached_file

LIMIT = 1e-4
RATE = 16000


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name on Hugging Face, or a folder")
    model = parser.parse_args().model
    torch.manual_seed(1)
    time = torch.arange(20 * RATE) / RATE
    sound = torch.sin(600 * time**2) * torch.sin(9 * time) / 2 + torch.randn_like(time) / 50
    extractor = WhisperFeatureExtractor.from_pretrained(model)
    features = extractor(sound.numpy(), sampling_rate=RATE, return_tensors="pt").input_features
    encoder = WhisperModel.from_pretrained(model).encoder
    single = encoder(features).last_hidden_state[0]
    # In float32, PyTorch's own rounding errors come near the limit.
    want = encoder.double()(features.double()).last_hidden_state[0]
    with tempfile.TemporaryDirectory() as folder:
        files = [str(cached_file(model, "model.safetensors")), f"{folder}/features", f"{folder}/output"]
        save_file({"input_features": features.contiguous()}, files[1])
        command = ["cargo", "run", "--quiet", "--package", "miopen-rs", "--example", "whisper", "--", *files]
        subprocess.run(command, cwd=Path(__file__).resolve().parent, check=True)
        got = load_file(files[2])["last_hidden_state"]
    error, own, between = (float(it.abs().max() / want.abs().max()) for it in (got - want, single - want, got - single))
    print(f"The greatest difference from PyTorch in float64 is {error:.2e} of the peak; the limit is {LIMIT:g}.")
    print(f"PyTorch in float32 differs from that by {own:.2e}, and from the library by {between:.2e}.")
    raise SystemExit(not error <= LIMIT)


if __name__ == "__main__":
    main()
