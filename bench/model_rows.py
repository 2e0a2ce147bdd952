"""The models of models.py. Each function builds one and returns a step of it, compiled as it is told."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import transformers

Step = Callable[[], torch.Tensor]
Compile = Callable[[torch.nn.Module], Any]

# In place of the real sizes, to try the benchmark itself.
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,  # Of 32.
}
DECODE_CONTEXT = 512


class Setting(NamedTuple):
    device: str
    dtype: torch.dtype
    tiny: bool

    def tokens(self, batch: int, length: int) -> torch.Tensor:
        return torch.randint(1000, 20000, (2, 8) if self.tiny else (batch, length), device=self.device)


def bert(setting: Setting) -> torch.nn.Module:
    config = transformers.BertConfig(**TINY if setting.tiny else {})
    with torch.device(setting.device):
        return transformers.BertModel(config).to(setting.dtype)


def bert_forward(setting: Setting, compile: Compile, masked: bool = True) -> Step:
    """With no mask, compiled BERT may make one that torch's attention kernels refuse, and attend in f32."""
    model, tokens = compile(bert(setting).eval()), setting.tokens(32, 256)
    mask = torch.ones_like(tokens) if masked else None
    return lambda: model(tokens, mask).last_hidden_state


def bert_training(setting: Setting, compile: Compile) -> Step:
    """Forward with dropout, backward and AdamW. Returns the gradient that has passed through every layer."""
    module, tokens = bert(setting).train(), setting.tokens(32, 256)
    model, optimizer = compile(module), torch.optim.AdamW(module.parameters(), 1e-5, fused=True)
    mask = torch.ones_like(tokens)
    target = torch.randn(*tokens.shape, module.config.hidden_size, device=setting.device)

    @torch.enable_grad()
    def step() -> torch.Tensor:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(tokens, mask).last_hidden_state.float(), target).backward()
        optimizer.step()
        return module.encoder.layer[0].attention.self.value.weight.grad

    return step


class LlamaLayers(torch.nn.Module):
    """Decoder layers without the embedding and the head. With a context, it is also their key-value cache."""

    def __init__(self, setting: Setting, batch: int, length: int, context: int) -> None:
        super().__init__()
        config = transformers.LlamaConfig(**TINY if setting.tiny else LLAMA_3_8B, vocab_size=8)
        with torch.device(setting.device):
            model = transformers.LlamaModel(config).to(setting.dtype).eval()
            self.hidden = torch.randn(batch, length, config.hidden_size).to(setting.dtype)
            positions = torch.arange(context, context + length)[None]
            shape = batch, config.num_key_value_heads, context + length, config.head_dim
            for index in range(2 * config.num_hidden_layers if context else 0):
                self.register_buffer(f"cache{index}", torch.randn(shape).to(setting.dtype))
        self.layers, self.context = model.layers, context
        for name, table in zip(("cos", "sin"), model.rotary_emb(self.hidden, positions), strict=True):
            self.register_buffer(name, table)

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> list[torch.Tensor]:
        """Writes the same place each time, so that every step is the same work."""
        caches = [getattr(self, f"cache{2 * layer + index}") for index in range(2)]
        for cache, new in zip(caches, (keys, values), strict=True):
            cache[:, :, self.context :] = new
        return caches

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        cache = self if self.context else None
        for layer in self.layers:
            # The cache goes by position, because its name differs between releases of transformers.
            hidden = layer(hidden, None, None, cache, position_embeddings=(self.cos, self.sin))
        return hidden


def llama_prefill(setting: Setting, compile: Compile) -> Step:
    model = compile(layers := LlamaLayers(setting, 1, 8 if setting.tiny else 2048, 0))
    return lambda: model(layers.hidden)


def llama_decode(setting: Setting, compile: Compile) -> Step:
    model = compile(layers := LlamaLayers(setting, 16, 1, DECODE_CONTEXT))
    return lambda: model(layers.hidden)


def minilm(setting: Setting, compile: Compile) -> Step:
    name, layers = "sentence-transformers/all-MiniLM-L6-v2", {"num_hidden_layers": 1} if setting.tiny else {}
    model = compile(transformers.AutoModel.from_pretrained(name, dtype=setting.dtype, **layers).eval())
    tokens = setting.tokens(8, 64)
    return lambda: model(tokens).last_hidden_state


def distilgpt2(setting: Setting, compile: Compile) -> Step:
    name, layers = "distilbert/distilgpt2", {"n_layer": 1} if setting.tiny else {}
    model = compile(
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype=setting.dtype, **layers).eval()
    )
    tokens = setting.tokens(1, 128)
    return lambda: model(tokens, use_cache=False).logits


class Row(NamedTuple):
    build: Callable[[Setting, Compile], Step]
    device: str
    # The least speed-up over max-autotune; None where that does not run.
    bar: float | None = None
    cuda_graphs: bool = False
    # Inductor's dropout is not eager's, so such a row is checked against default Inductor.
    has_dropout: bool = False


ROWS = {
    "bert-forward": Row(bert_forward, "cuda", 1.05),
    "bert-unmasked": Row(partial(bert_forward, masked=False), "cuda", 1.05),
    "llama-prefill": Row(llama_prefill, "cuda", 1.03),
    "llama-decode": Row(llama_decode, "cuda", 1.03, cuda_graphs=True),
    "bert-training": Row(bert_training, "cuda", 1.00, has_dropout=True),
    "minilm": Row(minilm, "cpu"),
    "distilgpt2": Row(distilgpt2, "cpu"),
}
