"""`key=value` overrides that refuse keys which the config doesn't have."""

import ast
from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from speckdet.config.detectron2_keys import link
from speckdet.errors import SpeckDetError, did_you_mean


def apply_overrides(cfg: DictConfig, overrides: Sequence[str]) -> None:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise SpeckDetError(f"{override!r} is not an override. Write it as key=value.")
        key = key.strip()
        settings = dict(_settings(OmegaConf.to_container(cfg)))
        if key.startswith("+"):
            key = key[1:]
        elif key not in settings and not _is_an_argument(key, settings):
            leaf = key.rpartition(".")[2]
            same_leaf = [known for known in settings if known.rpartition(".")[2] == leaf]
            hint = f" Did you mean {same_leaf[0]}?" if same_leaf else did_you_mean(key, settings)
            raise SpeckDetError(f"The config has no key {key}.{hint} To add it, write +{override}.")
        try:
            OmegaConf.update(cfg, key, _value(key, text.strip(), settings.get(key)), merge=False)
        except OmegaConfBaseException as error:
            raise SpeckDetError(f"{override} can't be applied: {error}") from error
        link(cfg)


def _is_an_argument(key: str, settings: dict[str, Any]) -> bool:
    """Of a block that the config leaves at its default."""
    parent, _, name = key.rpartition(".")
    target = settings.get(f"{parent}._target_")
    return callable(target) and name in signature(target).parameters


def _settings(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for name, value in children:
        yield f"{prefix}{name}", value
        if isinstance(value, dict | list):
            yield from _settings(value, f"{prefix}{name}.")


def _value(key: str, text: str, old: Any) -> Any:
    value = _parse(text)
    if value is None or text.startswith("${"):
        return value
    if isinstance(old, str) and not old.startswith("${"):
        return value if isinstance(value, str | bool) else text
    for kind, name in ((bool, "true or false"), (int | float, "a number"), (list, "a [list]")):
        if isinstance(old, kind):
            if not isinstance(value, kind):
                raise SpeckDetError(f"{key} takes {name}, such as {old}; {text!r} is not one.")
            break
    return value


def _parse(text: str) -> Any:
    """Python's spelling (1e-3, None, (1, 2)), then YAML's (null, true, [a, b]), then text."""
    try:
        value = ast.literal_eval(text)
        return list(value) if isinstance(value, tuple) else value
    except (ValueError, SyntaxError):
        pass
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError:
        return text
    return value if isinstance(value, bool | list | None) else text
