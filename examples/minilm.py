"""Runs the ONNX export of all-MiniLM-L6-v2 as one fused function, beside ONNX Runtime.

The model comes from the Hugging Face hub, or from the folder given as the argument. Fails if the two disagree.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from tilefold.onnx import Model

SENTENCES = ["A cat sleeps on the sofa.", "The kitten is having a nap on the couch.", "Bond yields rose again."]
TOLERANCE = 1e-4


def main() -> int:
    wanted = ["onnx/model.onnx", "*.json", "vocab.txt"]
    folder = sys.argv[1] if sys.argv[1:] else snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=wanted)
    path = Path(folder, "onnx/model.onnx")
    inputs = dict(AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="np"))
    (states,) = Model(path).run(inputs)
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)

    embeddings = (states * inputs["attention_mask"][..., None]).sum(1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    for sentence, similarity in zip(SENTENCES, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:5.2f}  {sentence}")
    difference = np.abs(states - expected).max()
    print(f"largest difference from ONNX Runtime: {difference:.1e}")
    return int(not difference <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
