"""Which sentence model is wanted, and where its two files are."""

from __future__ import annotations

import os
import time
from importlib.machinery import PathFinder

from agentmem.exceptions import AgentmemError
from agentmem.values.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentmem.values import Notify

DEFAULT = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
# Quantised weights load and run three times as fast, and rank as well.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_EXTRA = ("onnxruntime", "tokenizers", "numpy", "huggingface_hub")
PATIENCE = 5  # seconds for the Hub's first answer
_PAUSE = 600  # seconds for which a process does not repeat a download that failed
_failures: dict[str, tuple[float, str]] = {}  # when and why, for each model


class ModelUnavailable(AgentmemError):
    """Recall goes on by keywords alone."""


class LastingTrouble(ModelUnavailable):
    """It stays so until the user installs something, and is worth saying just once."""


def wanted_model() -> str | None:
    """A name on the Hugging Face Hub or a folder. None means keywords only."""
    setting = os.environ.get("AGENTMEM_MODEL", "").strip()
    if setting.lower() in ("off", "none", "no", "false", "0"):
        return None
    if all(PathFinder.find_spec(package) for package in _EXTRA):
        _check_tokenizers()
        return setting or DEFAULT
    if setting:
        raise ModelUnavailable("AGENTMEM_MODEL is set, but the `semantic` extra is not installed")
    return None


def model_files(name: str, notify: Notify) -> tuple[str, str]:
    """The paths of the tokenizer and the weights, downloaded if this machine lacks them."""
    folder = os.path.expanduser(name)
    if os.path.isdir(folder) or name.startswith(("/", ".", "~")):
        files = _files_in(folder)
    else:
        files = _files_in(_cached(name)) or _files_in(_download(name, notify))
    if not files:
        raise ModelUnavailable(f"{name} does not hold {TOKENIZER} and model.onnx")
    return files


def _check_tokenizers() -> None:
    """Another package may have pinned an old version, whose interface differs."""
    try:
        from tokenizers import __version__ as version
    except ImportError as error:
        raise LastingTrouble(f"cannot import tokenizers: {one_line(str(error))}") from None
    if version.startswith("0."):
        raise LastingTrouble(f"search by meaning needs tokenizers 1 or later, not {version}")


def _files_in(folder: str | None) -> tuple[str, str] | None:
    if folder and os.path.isfile(f"{folder}/{TOKENIZER}"):
        for weights in WEIGHTS:
            if os.path.isfile(f"{folder}/{weights}"):
                return f"{folder}/{TOKENIZER}", f"{folder}/{weights}"
    return None


def _cached(name: str) -> str | None:
    """A look into the Hub's cache: importing its client would slow every recall by half."""
    home = os.environ.get("HF_HOME", os.environ.get("XDG_CACHE_HOME", "~/.cache") + "/huggingface")
    cache = os.environ.get("HF_HUB_CACHE", os.environ.get("HUGGINGFACE_HUB_CACHE", f"{home}/hub"))
    cache = os.path.expandvars(os.path.expanduser(cache))
    repository = os.path.join(cache, f"models--{name.replace('/', '--')}")
    try:
        with open(f"{repository}/refs/main") as revision:
            return f"{repository}/snapshots/{revision.read().strip()}"
    except OSError:
        return None


def _download(name: str, notify: Notify) -> str:
    if name not in _failures or time.monotonic() > _failures[name][0] + _PAUSE:
        try:
            return _fetch(name, notify)
        except Exception as error:  # the client passes on whatever its HTTP library raises
            cause = str(error).partition("\n")[0] or type(error).__name__
            _failures[name] = (time.monotonic(), cause)
    raise ModelUnavailable(f"cannot download {name}: {_failures[name][1]}")


def _fetch(name: str, notify: Notify) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download, model_info

    if constants.HF_HUB_OFFLINE:
        raise ModelUnavailable("it is not in the Hub's cache, and HF_HUB_OFFLINE is set")
    notify(f"downloading the model {name} from the Hugging Face Hub, once")
    # This request has a short timeout and is not retried, so a silent server is soon given up.
    offered = {file.rfilename for file in model_info(name, timeout=PATIENCE).siblings or ()}
    if not (weights := next((file for file in WEIGHTS if file in offered), None)):
        raise ModelUnavailable("it has no ONNX weights")
    hf_hub_download(name, weights)
    return os.path.dirname(hf_hub_download(name, TOKENIZER))
