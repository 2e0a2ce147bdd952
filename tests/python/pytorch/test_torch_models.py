"""Pretrained models give eager's embeddings and tokens with every product in our kernels."""

import pytest
import torch
from torch_graphs import compiled, passed

from tilewright.torch import report

transformers = pytest.importorskip("transformers")


@torch.no_grad()
@pytest.mark.parametrize("compiler", [passed, pytest.param(compiled, marks=pytest.mark.exhaustive)])
def test_minilm_embeddings(compiler):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    sentences = ["The ferry leaves the harbour at dawn, weather permitting.", "Whisk the eggs."]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")

    ours, theirs = compiler(model)(**tokens), model(**tokens)
    torch.testing.assert_close(ours.to_tuple(), theirs.to_tuple(), rtol=1e-4, atol=1e-4)
    assert [entry.fused for entry in report()] == [True] * (6 * 5 + 1)
    assert sum(entry.operation == "addmm and addmm" for entry in report()) == 6  # The tokens are few.
    assert sum(entry.epilogue.startswith("gelu(") for entry in report()) == 6


@pytest.mark.exhaustive
@torch.no_grad()
def test_distilgpt2_greedy_tokens():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The harbour at dawn was", return_tensors="pt")

    def greedy(forward):
        tokens = prompt.input_ids
        for _ in range(12):
            logits = forward(tokens, use_cache=False).logits
            tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], dim=1)
        return tokens.tolist()

    assert greedy(compiled(model, dynamic=True)) == greedy(model)
    assert [entry.fused for entry in report()] == [True] * (6 * 4 + 1)
    assert sum("tanh(" in entry.epilogue for entry in report()) == 6
