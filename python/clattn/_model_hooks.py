"""What only a whole transformers model knows: whether it used clattn, and wants the weights."""

import functools
import sys
import warnings
import weakref
from contextvars import ContextVar
from typing import Any

_names: set[str] = set()  # under which clattn is registered
# Modules that have called clattn, and models that were checked for one.
_accounted: weakref.WeakSet[Any] = weakref.WeakSet()
# The running model that was asked for weights. Not every model tells its attention.
_asked: ContextVar[weakref.ref[Any] | None] = ContextVar("asked", default=None)


def note_call(module: Any) -> None:
    if hasattr(module, "modules"):
        _accounted.add(module)


def weights_wanted() -> bool:
    return _asked.get() is not None


def _before(model: Any, _arguments: Any, keywords: dict[str, Any]) -> None:
    asked = keywords.get("output_attentions") or getattr(model.config, "output_attentions", False)
    if asked and not weights_wanted():
        _asked.set(weakref.ref(model))


def _after(model: Any, _arguments: Any, output: Any) -> None:
    if _asked.get() == weakref.ref(model):
        _asked.set(None)
    failed = output is None
    if failed or model in _accounted or model.config._attn_implementation not in _names:
        return
    if not any(module in _accounted for module in model.modules()):
        warnings.warn(
            f"{type(model).__name__} ran without clattn: it does not call transformers' "
            "attention interface, so PyTorch did its work",
            stacklevel=1,
        )
    _accounted.add(model)


def _watch(model: Any, name: str) -> None:
    if _before not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_before, with_kwargs=True)
        model.register_forward_hook(_after, always_call=True)
    # Older models look their attention class up by name, and know only the built-in names.
    for kind in type(model).__mro__:
        for title, table in vars(sys.modules.get(kind.__module__, object)).items():
            if title.endswith("_ATTENTION_CLASSES") and "eager" in table:
                table.setdefault(name, table["eager"])


def watch_models(name: str) -> None:
    """Hooks every model that chooses the implementation `name` from now on."""
    from transformers import PreTrainedModel

    # transformers has no callback for this choice, so the method that makes it is wrapped.
    choose = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(choose)
    def choose_and_watch(model: Any, *arguments: Any, **keywords: Any) -> Any:
        chosen = choose(model, *arguments, **keywords)
        if chosen in _names:
            _watch(model, chosen)
        return chosen

    if not _names:
        PreTrainedModel.get_correct_attn_implementation = choose_and_watch
    _names.add(name)
