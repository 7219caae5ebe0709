"""A script, and all that decides how it runs."""

from __future__ import annotations

import dataclasses
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import policies
from ..core.text import shell_command
from ..runtime.scope import check_faults
from .status import BadInput


@dataclasses.dataclass(frozen=True)
class Script:
    path: Path
    arguments: Sequence[str] = ()
    policy: str = policies.DEFAULT
    seed: int = 0
    data_seed: int = 0
    tensorflow: bool = False
    max_runs: int | None = None
    python: str | None = None
    faults: Sequence[str] = ()
    hash_seed: int = 0
    max_steps: int | None = None
    max_seconds: float | None = None
    real_time: bool = False
    compare: Sequence[str] = ()  # "stderr", or patterns of written files

    @classmethod
    def of(cls, path: Path, options: dict[str, Any]) -> Script:
        """Takes its fields out of a command's options."""
        fields = {field.name: options.pop(field.name) for field in dataclasses.fields(cls) if field.name in options}
        fields["tensorflow"] = bool(fields.get("tensorflow") or fields.get("python"))
        script = cls(path, **fields)
        try:
            check_faults(script.faults)
        except ValueError as error:
            raise BadInput(str(error)) from None
        if script.tensorflow and script.faults:
            raise BadInput("--fault is for waits that asyncgraph controls, and it controls none on real TensorFlow.")
        return script

    def may_have_graphs(self) -> bool:
        source = self.path.read_bytes()
        return b"tensorflow" in source or b"asyncgraph" in source

    def command(self, *options: str) -> str:
        """The command that runs it this way again."""
        words = ["asyncgraph", "run", str(self.path)]
        if self.tensorflow:
            words += ["--python", self.python] if self.python else ["--tensorflow"]
        if self.policy != policies.DEFAULT:
            words += ["--policy", self.policy]
        words += ["--seed", str(self.seed)]
        for name in ("data_seed", "hash_seed", "max_runs", "max_steps", "max_seconds"):
            if getattr(self, name):
                words += ["--" + name.replace("_", "-"), str(getattr(self, name))]
        if self.real_time:
            words.append("--real-time")
        if not any(option.startswith(("ag2:", "ag3:", "ag4:")) for option in options):  # that names its own faults
            words += [word for fault in self.faults for word in ("--fault", fault)]
        return shell_command([*words, *options, *(["--", *self.arguments] if self.arguments else [])])

    def load_policy(self) -> Any:
        if self.policy in policies.BUILT_IN:
            return self.policy
        module, colon, name = self.policy.partition(":")
        if not colon:
            raise BadInput(f"Unknown policy {module!r}. Choose from {', '.join(policies.BUILT_IN)}, or module:Class.")
        sys.path += [os.getcwd(), str(self.path.resolve().parent)]
        try:
            policy = getattr(importlib.import_module(module), name)()
            policies.resolve(policy)
        except Exception as error:
            raise BadInput(f"Cannot load the policy {self.policy!r}. {type(error).__name__}: {error}") from None
        return policy


def is_script(target: Path, fetches: Sequence[str], feeds: Sequence[str]) -> bool:
    if target.suffix.lower() != ".py":
        return False
    if fetches or feeds:
        raise BadInput("--fetch and --feed are for saved graphs. A script's own run calls say what is fetched.")
    return True
