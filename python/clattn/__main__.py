"""Embeds or continues text with a model from the Hugging Face Hub, a folder or a GGUF file."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from . import Error, Model, device_name
from ._text.terminal import note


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
    prompts = embed.add_mutually_exclusive_group()
    prompts.add_argument("--prompt", help="text to put before each; default: the model's own")
    prompts.add_argument("--prompt-name", help="one of the model's prompts, such as query")
    generate.add_argument("prompt")
    framing = generate.add_mutually_exclusive_group()
    framing.add_argument("--system", help="a system message for the chat template")
    framing.add_argument("--raw", action="store_true", help="leave the chat template out")
    generate.add_argument("--max-tokens", type=int, help="default: up to 256")
    generate.add_argument(
        "--temperature", type=float, help="0 is greedy; default 0, or 1 with --top-k or --top-p"
    )
    generate.add_argument("--top-k", type=int)
    generate.add_argument("--top-p", type=float)
    generate.add_argument("--seed", type=int)
    return parser


def _load(args: argparse.Namespace, path: Path) -> Model:
    if sys.stderr.isatty():
        note(f"Loading on {device_name()}. A first run also compiles the kernels.")
    return Model(path, weight_dtype=args.weight_dtype, math=args.math)


def main() -> int:
    args = _parser().parse_args()
    if sys.platform == "win32":  # a file or a pipe would get the user's code page
        sys.stdout.reconfigure(encoding="utf-8")
    # transformers serves only as the tokenizer. It would spend seconds on importing torch.
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # PoCL would compile each kernel twice: for its binary, and for the size of its work-groups.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    try:
        from ._text import embed, files, generate
    except ModuleNotFoundError as error:
        note(f"clattn: text needs the extra clattn[text], and {error.name} is not installed")
        return 1
    try:
        path = files.find(args.model)
        words = args.tokenizer and files.folder_of(files.find(args.tokenizer, weights=False))
        run = embed.run if args.command == "embed" else generate.run
        run(args, path, words or None, partial(_load, args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, Error) as error:
        note(f"clattn: {error}")
        return 1 if isinstance(error, Error) else 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
