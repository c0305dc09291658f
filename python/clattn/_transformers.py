"""clattn as an attention implementation of Hugging Face's transformers."""

from typing import Any

from ._arrays import new_seed
from ._attention import Problem, attend


def _attention(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Any, None]:
    for name in ("s_aux", "head_mask"):
        if options.get(name) is not None:
            raise NotImplementedError(f"this model passes {name}, which the adapter does not apply")
    # A mask, if there is one, already holds causality; and one query sees the whole cache.
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(causal) and attention_mask is None and query.shape[2] > 1
    mask = None if attention_mask is None else attention_mask[..., : key.shape[2]]
    if (bias := options.get("position_bias")) is not None:
        mask = (
            bias
            if mask is None
            else bias + mask
            if mask.is_floating_point()
            else bias.where(mask, -float("inf"))
        )
    problem = Problem(
        causal, scaling, options.get("softcap") or 0.0, dropout, new_seed(query) if dropout else 0
    )
    return attend(problem, [query, key, value], mask, grouped=True).transpose(
        1, 2
    ).contiguous(), None


def register_with_transformers(name: str = "clattn") -> None:
    """After this, models load with `attn_implementation="clattn"`."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    AttentionInterface.register(name, _attention)
    AttentionMaskInterface.register(name, sdpa_mask)
