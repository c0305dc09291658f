"""Embeds or continues text with a model from the Hugging Face Hub, a folder or a GGUF file."""

import argparse
import json
import os
import re
import sys
import time
from pathlib import Path

from . import Error, Model, device_name

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _shown(text: str) -> str:
    """A model's text, and a file's, must not steer the terminal."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _note(text: str) -> None:
    print(_shown(text), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m clattn", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    embed = commands.add_parser("embed", help="print each text's embedding as a line of JSON")
    generate = commands.add_parser("generate", help="stream the answer to a prompt")
    for command in (embed, generate):
        command.add_argument("model", help="OWNER/MODEL, OWNER/MODEL/FILE.gguf, or a path")
        command.add_argument("--tokenizer", help="the model to take it from; needed for GGUF")
        command.add_argument("--weight-dtype", choices=["f32", "f16", "bf16", "q8_0", "q4_0"])
        command.add_argument("--math", choices=["exact", "fast"], default="fast")
    embed.add_argument("text", nargs="+")
    embed.add_argument("--pool", choices=["mean", "cls", "last"], help="default: the model's own")
    embed.add_argument(
        "--normalize", action=argparse.BooleanOptionalAction, help="default: as the model does"
    )
    generate.add_argument("prompt")
    framing = generate.add_mutually_exclusive_group()
    framing.add_argument("--system", help="a system message for the chat template")
    framing.add_argument("--raw", action="store_true", help="leave the chat template out")
    generate.add_argument("--max-tokens", type=int, help="default: up to 256")
    generate.add_argument("--temperature", type=float, default=0, help="default 0: greedy")
    generate.add_argument("--top-k", type=int, default=0)
    generate.add_argument("--top-p", type=float, default=1)
    generate.add_argument("--seed", type=int)
    return parser


def _load(args: argparse.Namespace, path: Path) -> Model:
    if sys.stderr.isatty():
        _note(f"Loading on {device_name()}. A first run also compiles the kernels.")
    return Model(path, weight_dtype=args.weight_dtype, math=args.math)


def _embed(args: argparse.Namespace, path: Path, tokenizer_folder: Path) -> None:
    from ._text import embedding_of, tokenizer_of

    settings, tokenizer = embedding_of(path), tokenizer_of(tokenizer_folder)
    model = _load(args, path)
    limit = min(settings.max_length or model.max_length, model.max_length)
    tokenizer.enable_truncation(limit)
    texts = [settings.prompt + text for text in args.text]
    encodings = tokenizer.encode_batch([t.lower() if settings.lower_case else t for t in texts])
    for number, encoding in enumerate(encodings, 1):
        if encoding.overflowing:
            _note(f"warning: text {number} is cut to the model's {limit} tokens")
    rows = model.embed(
        [encoding.ids for encoding in encodings],
        pool=args.pool or settings.pool or ("last" if model.is_decoder else "mean"),
        normalize=settings.normalize if args.normalize is None else args.normalize,
    )
    for row in rows:
        print(json.dumps([float(f"{value:.7g}") for value in row]))


def _generate(args: argparse.Namespace, path: Path, tokenizer_folder: Path) -> None:
    from tokenizers.decoders import DecodeStream

    from ._text import chat_prompt, tokenizer_of

    tokenizer = tokenizer_of(tokenizer_folder)
    said = {"system": args.system, "user": args.prompt}
    messages = [{"role": role, "content": text} for role, text in said.items() if text is not None]
    chat = None if args.raw else chat_prompt(tokenizer_folder, messages)
    if chat is None and args.system is not None:
        raise ValueError(f"--system needs a chat template, and {args.model} has none")
    ids = tokenizer.encode(chat or args.prompt, add_special_tokens=chat is None).ids
    model = _load(args, path)
    room = max(1, min(256, model.max_length - len(ids)))
    tokens = model.stream(
        ids,
        max_tokens=room if args.max_tokens is None else args.max_tokens,
        temperature=args.temperature,
        top_k=args.top_k,
        top_p=args.top_p,
        seed=args.seed,
    )
    decoder, times = DecodeStream(skip_special_tokens=True), []
    for token in [] if chat else ids:  # a continuation's first space depends on what went before
        decoder.step(tokenizer, token)
    try:
        for token in tokens:
            times.append(time.perf_counter())
            text = decoder.step(tokenizer, token) or ""
            print(_shown(text) if sys.stdout.isatty() else text, end="", flush=True)
    finally:
        tokens.close()
    print()
    if sys.stderr.isatty() and len(times) > 1:
        _note(f"{len(times)} tokens, {(len(times) - 1) / (times[-1] - times[0]):.0f} a second")


def main() -> int:
    args = _parser().parse_args()
    try:
        from ._text import find
    except ModuleNotFoundError as error:
        _note(f"clattn: text needs the extra clattn[text], and {error.name} is not installed")
        return 1
    try:
        path = find(args.model)
        folder = path if path.is_dir() else path.parent
        if args.tokenizer:
            folder = find(args.tokenizer, weights=False)
        (_embed if args.command == "embed" else _generate)(args, path, folder)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, Error) as error:
        _note(f"clattn: {error}")
        return 1 if isinstance(error, Error) else 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
