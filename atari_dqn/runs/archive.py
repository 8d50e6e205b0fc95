"""Nested state in one zip file: JSON for the structure, .npy for arrays. No pickle, and a checksum on every entry."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from atari_dqn.runs.files import writing

INDEX = "state.json"


def write_state(path: Path, state: dict[str, Any]) -> None:
    """Takes dicts, lists, JSON values, arrays, tensors and lists of bytes. Streams them, without copies."""

    def store(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: store(item) for key, item in value.items()}
        if isinstance(value, torch.Tensor):
            return {"$tensor": store(value.cpu().numpy())}
        name = str(len(archive.filelist))
        if isinstance(value, np.ndarray):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, value, allow_pickle=False)
            return {"$array": f"{name}.npy"}
        if isinstance(value, list) and value and isinstance(value[0], bytes):
            with archive.open(name, "w", force_zip64=True) as entry:
                entry.writelines(value)
            return {"$chunks": name, "sizes": store(np.array([len(chunk) for chunk in value]))}
        return [store(item) for item in value] if isinstance(value, list) else value

    with writing(path), path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(INDEX, json.dumps(store(state)))
        file.flush()
        os.fsync(file.fileno())


def read_state(path: Path) -> dict[str, Any]:
    def fetch(node: dict[str, Any]) -> Any:
        if "$array" in node:
            with archive.open(node["$array"]) as entry:
                return np.lib.format.read_array(entry, allow_pickle=False)
        if "$chunks" in node:
            with archive.open(node["$chunks"]) as entry:
                return [entry.read(size) for size in node["sizes"].tolist()]
        return torch.from_numpy(node["$tensor"]) if "$tensor" in node else node

    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(INDEX), object_hook=fetch)


def is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            # The index is written last, so a directory that lost any entry has lost that one.
            return archive.testzip() is None and archive.namelist()[-1] == INDEX
    except Exception:  # a flipped bit in a header makes zipfile raise almost anything
        return False
