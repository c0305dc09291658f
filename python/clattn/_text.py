"""What `python -m clattn` needs around a model: its files, tokenizer, chat template and pooling."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import huggingface_hub
import jinja2.sandbox
from tokenizers import Tokenizer

_TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*_Pooling/config.json",
]
_POOLINGS = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "lasttoken": "last",
}


def find(name: str, *, weights: bool = True) -> Path:
    """A path that exists, or else a download of OWNER/MODEL or OWNER/MODEL/FILE.gguf."""
    if Path(name).exists():
        return Path(name)
    parts = name.split("/", 2)
    is_file = name.endswith(".gguf")
    if name.startswith((".", "/", "~")) or (len(parts) == 3) != is_file:
        raise ValueError(f"there is no file or folder {name}")
    try:
        if is_file:
            return Path(huggingface_hub.hf_hub_download("/".join(parts[:2]), parts[2]))
        wanted = _TOKENIZER_FILES + (_MODEL_FILES if weights else [])
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # its HTTP client's errors have no common base
        raise ValueError(
            f"{name} is no file or folder, and cannot be downloaded: {error}"
        ) from None


def _settings(path: Path, kind: type = dict) -> Any:
    try:
        value = json.loads(path.read_bytes()) if path.exists() else kind()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(value, kind):
        raise ValueError(f"{path} does not hold a JSON {'object' if kind is dict else 'list'}")
    return value


def tokenizer_of(folder: Path) -> Any:
    path = folder / "tokenizer.json"
    if not path.exists():
        raise ValueError(f"there is no {path}; name a model that has one with --tokenizer")
    try:
        tokenizer = Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # it raises nothing narrower
        raise ValueError(f"{path}: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def chat_prompt(folder: Path, messages: list[dict[str, str]]) -> str | None:
    """The messages in the model's chat template; None if it has none."""
    settings, file = _settings(folder / "tokenizer_config.json"), folder / "chat_template.jinja"
    template = file.read_text("utf-8-sig") if file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if not template:
        return None

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and isinstance(token, dict | str)
    }
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    try:
        return sandbox.from_string(template).render(
            messages=messages,
            add_generation_prompt=True,
            raise_exception=refuse,
            strftime_now=datetime.now().strftime,
            **special,
        )
    except Exception as error:  # a template is a program, and may raise anything
        raise ValueError(f"the chat template of {folder}: {error}; --raw leaves it out") from None


def _pooling_of(path: Path, has_prompt: bool) -> str:
    settings = _settings(path)
    start = "pooling_mode_"
    modes = settings.get("pooling_mode") or [
        key.removeprefix(start) for key, used in settings.items() if key.startswith(start) and used
    ]
    mode = "+".join(map(str, modes)) if isinstance(modes, list) else str(modes)
    if mode not in _POOLINGS:
        raise ValueError(f"{path} pools by '{mode}'; mean, cls and lasttoken are supported")
    if has_prompt and not settings.get("include_prompt", True):
        raise ValueError(f"{path} turns include_prompt off, which is not supported")
    return _POOLINGS[mode]


@dataclass
class Embedding:
    """What sentence-transformers does around a model."""

    pool: str | None = None
    normalize: bool = False
    max_length: int | None = None
    lower_case: bool = False
    prompt: str = ""


def embedding_of(folder: Path) -> Embedding:
    path = folder / "sentence_bert_config.json"
    text, shared = _settings(path), _settings(folder / "config_sentence_transformers.json")
    found = Embedding(
        max_length=text.get("max_seq_length"), lower_case=text.get("do_lower_case") or False
    )
    if not isinstance(found.max_length, int | None) or not isinstance(found.lower_case, bool):
        raise ValueError(f"{path}: max_seq_length must be an integer, and do_lower_case a bool")
    try:
        if name := shared.get("default_prompt_name"):
            found.prompt = str(shared["prompts"][name])
        for module in _settings(folder / "modules.json", list):
            kind = str(module["type"]).rpartition(".")[2]
            if kind == "Pooling":
                found.pool = _pooling_of(folder / module["path"] / "config.json", bool(name))
            elif kind == "Normalize":
                found.normalize = True
            elif kind != "Transformer":
                raise ValueError(f"{folder}/modules.json: a {kind} module is not supported")
    except (KeyError, TypeError) as error:
        raise ValueError(f"{folder} has a damaged list of modules or prompts: {error!r}") from None
    return found
