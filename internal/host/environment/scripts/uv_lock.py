"""Turn a uv.lock into what pip takes: each package that this machine needs, with its hashes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pip._vendor.packaging.markers import Marker
from steps import Failure


def holds(marker: str | None) -> bool:
    return not marker or bool(Marker(marker).evaluate({"extra": ""}))


def pin(package: dict[str, Any]) -> str:
    if "registry" not in package["source"]:
        raise Failure(
            f"uv.lock has {package['name']} from {package['source']}, and only the mirror can be reached"
        )
    files = [package.get("sdist", {}), *package.get("wheels", [])]
    hashes = "".join(f" --hash={file['hash']}" for file in files if "hash" in file)
    return f"{package['name']}=={package['version']}{hashes}"


def pins(
    lock: dict[str, Any], top: Path, for_tests: tuple[str, ...], own: dict[Path, str | None]
) -> list[str]:
    """Follow the graph from the workspace's members. The packages that are folders go into own."""
    if lock.get("version") != 1:
        raise Failure(f"uv.lock has version {lock.get('version')}, and only 1 is known")
    by_name: dict[str, list[dict[str, Any]]] = {}
    for package in lock.get("package", []):
        by_name.setdefault(package["name"], []).append(package)

    def folder_of(package: dict[str, Any]) -> Path | None:
        paths = [
            package["source"][kind]
            for kind in ("editable", "virtual", "directory")
            if kind in package["source"]
        ]
        return (top / paths[0]).resolve() if paths else None

    manifest = lock.get("manifest", {})
    edges = [edge for group in for_tests for edge in manifest.get("dependency-groups", {}).get(group, [])]
    for package in lock.get("package", []):
        if package["name"] in manifest.get("members", []) or folder_of(package) == top:
            edges.append({"name": package["name"], "extra": for_tests})
            edges += [
                edge for group in for_tests for edge in package.get("dev-dependencies", {}).get(group, [])
            ]

    found, seen = [], set()
    while edges:
        edge = edges.pop()
        for package in by_name.get(edge["name"], []) if holds(edge.get("marker")) else []:
            if any(edge.get(key, package.get(key)) != package.get(key) for key in ("version", "source")):
                continue
            for extra in {"", *edge.get("extra", [])}:
                if (id(package), extra) in seen:
                    continue
                seen.add((id(package), extra))
                if extra:
                    edges += package.get("optional-dependencies", {}).get(extra, [])
                    continue
                edges += package.get("dependencies", [])
                if folder := folder_of(package):
                    own[folder] = package.get("version")
                else:
                    found.append(pin(package))
    return sorted(found)
