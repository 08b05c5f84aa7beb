"""From an omp-ninfer release manifest to rows of the catalogue. Pure."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from engine_runner.catalogue.lanes import Catalogue
from engine_runner.catalogue.pins import (
    CatalogueFile,
    EnginePin,
    FilePin,
    Id,
    Lane,
    ModelPin,
    OmpPin,
    Sha256,
    Size,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_LANES = {"rtx4090-windows-native": "durable-4090", "rtx3090-windows-native": "durable-3090"}
_Address = Annotated[str, Meta(pattern=r"^https?://[A-Za-z0-9.:-]+/\S+\Z")]


class _Artifact(Struct):
    artifact_url: _Address
    artifact_bytes: Size
    artifact_sha256: Sha256


class _Client(_Artifact):
    distribution_version: Id
    platform: str


class _Variant(Struct):
    id: str
    status: str = ""
    installable: bool = False
    package_url: _Address | None = None
    package_bytes: Size | None = None
    package_sha256: Sha256 | None = None
    server_binary_sha256: Sha256 | None = None
    configuration_sha256: Sha256 | None = None
    model_artifact_sha256: Sha256 | None = None
    release_tag: str = ""


class _Container(Struct):
    oci_reference: Annotated[str, Meta(pattern=r"^\w\S*\Z")]
    server_binary_sha256: Sha256


class _Components(Struct):
    model: _Artifact
    ninfer_variants: list[_Variant] = []
    ninfer: _Container | None = None
    omp: _Client | None = None


class _Identity(Struct):
    deployment_profile: Id
    configuration_sha256: Sha256


class _Publication(Struct):
    blockers: list[object] = []


class _Head(Struct):
    schema_version: int
    release: Annotated[Id, Meta(max_length=64)]
    """It becomes part of the engines' ids."""
    status: str
    publication: _Publication | None = None


class _Manifest(_Head, kw_only=True):
    components: _Components
    runtime_identity: _Identity | None = None


def rows_from_manifest(text: str, name: str, known: Catalogue) -> tuple[str, CatalogueFile]:
    """The release's name and its rows. `known` supplies what a manifest does not state."""
    try:
        _require_ready(msgspec.json.decode(text, type=_Head), name)
        manifest = msgspec.json.decode(text, type=_Manifest)
    except (ValueError, RecursionError) as error:
        raise _refusal(name, f"it is not an omp-ninfer manifest ({error})") from error
    release, parts = manifest.release, manifest.components
    origin = f"omp-ninfer's manifest for {release}, imported from {name}"
    model = _model(parts.model, release, origin, known)

    engines: dict[str, EnginePin] = {}

    def add(lane_id: str, **changes: object) -> None:
        card = lane_id.removeprefix("durable-")
        engines[lane_id] = structs.replace(
            known.engines[known.lanes[lane_id].engines[0]],
            id=f"omp-ninfer-{card}-{release}",
            name=f"omp-ninfer {release} for the RTX {card}",
            origin=origin,
            **changes,
        )

    for variant in parts.ninfer_variants:
        if variant.id not in _LANES or variant.status != "qualified" or not variant.installable:
            continue
        if not (variant.package_url and variant.package_sha256 and variant.configuration_sha256):
            raise _refusal(name, f"{variant.id} lacks its package's address or a hash")
        if (variant.model_artifact_sha256 or "").lower() != model.sha256:
            raise _refusal(name, f"{variant.id} was qualified with another model than the release's")
        options = {"config-sha256": variant.configuration_sha256.lower()}
        add(
            _LANES[variant.id],
            archive=(
                FilePin(url=variant.package_url, bytes=variant.package_bytes, sha256=variant.package_sha256),
            ),
            server_sha256=variant.server_binary_sha256,
            options=options | {"deployment-profile": _deployment_profile(variant)},
        )
    if parts.ninfer and (identity := manifest.runtime_identity):
        add(
            "durable-5090",
            image=parts.ninfer.oci_reference,
            server_sha256=parts.ninfer.server_binary_sha256,
            options={
                "config-sha256": identity.configuration_sha256.lower(),
                "deployment-profile": identity.deployment_profile,
            },
        )
    if not engines:
        raise _refusal(name, "it has no qualified engine for a known card")
    lanes: list[Lane] = [
        structs.replace(known.lanes[lane_id], engines=(engine.id,), models=(model.id,))
        for lane_id, engine in engines.items()
    ]
    return release, CatalogueFile(
        lanes=tuple(lanes), engines=tuple(engines.values()), models=(model,), omp=_clients(parts.omp, origin)
    )


def _require_ready(head: _Head, name: str) -> None:
    if head.schema_version != 1:
        raise _refusal(name, f"its schema is version {head.schema_version}, and this release reads 1")
    if head.status != "ready" or (head.publication and head.publication.blockers):
        raise _refusal(name, f"{head.release} is not ready for use")


def _model(artifact: _Artifact, release: str, origin: str, known: Catalogue) -> ModelPin:
    sha256 = artifact.artifact_sha256.lower()
    same = next((model for model in known.models.values() if model.sha256 == sha256), None)
    return same or ModelPin(
        id=f"omp-ninfer-model-{sha256[:8]}",
        name=f"The model of omp-ninfer {release}",
        origin=origin,
        format="ninfer-3",
        url=artifact.artifact_url,
        bytes=artifact.artifact_bytes,
        sha256=sha256,
    )


def _deployment_profile(variant: _Variant) -> str:
    """The tag v0.8.0-qwen38-4090-beta.5 goes with the profile qwen38-4090-native-v0.8.0-beta.5."""
    version, *rest = variant.release_tag.split("-")
    return "-".join([*rest[:2], "native", version, *rest[2:]]).strip("-")[:64]


def _clients(client: _Client | None, origin: str) -> tuple[OmpPin, ...]:
    if not client or client.platform != "windows-x64":
        return ()
    return (
        OmpPin(
            version=client.distribution_version,
            system="windows-x64",
            origin=origin,
            url=client.artifact_url,
            bytes=client.artifact_bytes,
            sha256=client.artifact_sha256,
        ),
    )


def _refusal(name: str, cause: str) -> TrayError:
    return TrayError(
        Code.BAD_MANIFEST,
        f"Cannot import {name}: {cause}.",
        "Use releases/TAG/manifest.json from a published tag of alphastorm/omp-ninfer.",
    )
