"""One layer from the inputs of a visit. Each gives the objects on the ground that it owns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from speckdet.imagery.geo.coverage import Coverage
from speckdet.imagery.geo.footprints import between, local_matrix, moved, neighbours, outline
from speckdet.imagery.scene import Scene
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections
from speckdet.structures.groups import groups
from speckdet.structures.shapes import Shapes

#: In px. A box this near to the edge of its scene's data may be cut by it.
_EDGE = 2.0
#: Two whole boxes are one object from this IoU on, and a cut one from this share inside another.
_SAME_IOU, _SAME_SHARE = 0.3, 0.5
#: Points are merged as squares of this share of the size that their model learned them at.
_POINT_SHARE = 0.7


class _Member(NamedTuple):
    scene: Scene
    #: On its ground or just beyond, each with its `number` among all and whether it is `cut`.
    found: Detections


def merge_scenes(
    inputs: Sequence[Coverage],
    found: Sequence[Detections],
    owned: Sequence[shapely.Geometry],
    info: ModelInfo,
) -> list[Detections]:
    """What each input contributes. An object on a seam stands once, though two inputs may place
    it on either side, and one that both have cut is joined.
    """
    merged = [each if ground.area else each[:0] for each, ground in zip(found, owned)]
    rows = [row for row, ground in enumerate(owned) if ground.area]
    scenes = [inputs[row].view.scene for row in rows]
    pairs = [(rows[a], rows[b]) for a, b in neighbours(scenes, scenes, margin=_EDGE) if a != b]
    members = {}
    count = 0
    for row in rows:
        if inputs[row].view.scene.ground:
            members[row] = _member(inputs[row], found[row], owned[row], count, info)
            count += len(members[row].found)
    everything = Detections.join([member.found for member in members.values()])
    if not count:
        return [each[:0] if row in members else each for row, each in enumerate(merged)]

    homes = np.repeat(list(members), [len(member.found) for member in members.values()])
    owners = homes.copy()
    for a, b in pairs:
        outside = members[a].found[~members[a].found.fields["at_home"]]
        centres = between(outside.centres, members[a].scene, members[b].scene)
        owners[outside.fields["number"][shapely.intersects_xy(owned[b], *centres.T)]] = b
    links = [_links(members[a], members[b]) for a, b in pairs if a < b]
    group = groups(count, np.vstack([np.zeros((0, 2), int), *links]))

    # An object counts if the input that owns its place is among those that found it.
    confirmed = np.isin(group * len(inputs) + owners, group * len(inputs) + homes)
    cut = everything.fields["cut"]
    order = np.lexsort((-everything.scores, owners != homes, cut, group))
    kept = np.zeros(count, bool)
    kept[order[np.unique(group[order], return_index=True)[1]]] = True
    kept &= np.isin(group, group[confirmed])

    geometry = _joined(members, everything, homes, group, kept & cut)
    fields = everything.fields
    for name in ("number", "cut", "at_home"):
        del fields[name]
    objects = Detections(geometry, **fields).as_kind(info.shape).rounded()
    for row, member in members.items():
        numbers = member.found.fields["number"]
        merged[row] = objects[numbers[kept[numbers]]]
    return merged


def _member(
    coverage: Coverage, found: Detections, owned: shapely.Geometry, start: int, info: ModelInfo
) -> _Member:
    scene = coverage.view.scene
    zoom = max(scene.resolution) / info.resolution if scene.resolution and info.resolution else 1
    found = found.sized(_POINT_SHARE * info.largest_side / (zoom * info.zoom))
    found = found.centred_in(owned.buffer(found.sides.max(initial=0) / 2 + _EDGE))
    inner = coverage.data.buffer(-_EDGE)
    found = found.with_fields(
        number=start + np.arange(len(found)),
        cut=~shapely.intersects_xy(inner, *found.corners.T).all(axis=0),
        at_home=shapely.intersects_xy(owned, found.centres),
    )
    return _Member(scene, found)


def _near(member: _Member, other: Scene) -> Detections:
    """Those that may reach into the other scene."""
    found = member.found
    reach = found.sides.max(initial=0) + 2 * _EDGE
    return found.centred_in(moved(outline(other), other, member.scene).buffer(reach))


def _carried(found: Detections, source: Scene, target: Scene) -> Detections:
    """In the target's pixels. Over so little ground, one matrix turns and scales them all."""
    turned = found.transform_inscribed(local_matrix(found.centres.mean(axis=0), source, target))
    return turned.centred_on(between(found.centres, source, target))


def _links(first: _Member, second: _Member) -> np.ndarray:
    """(N, 2) numbers of detections that are one object. Each is in at most one pair."""
    if not (len(first.found) and len(second.found)):
        return np.zeros((0, 2), int)
    ours = _near(first, second.scene)
    theirs = _near(second, first.scene)
    if not (len(ours) and len(theirs)):
        return np.zeros((0, 2), int)
    theirs = _carried(theirs, second.scene, first.scene)
    rows, columns, _ = ours.grown(2 * _EDGE).overlaps(theirs)
    a = ours[rows]
    b = theirs[columns]
    common = (a.sides + b.sides) / 2 - abs(a.centres - b.centres)
    common = np.minimum(common, np.minimum(a.sides, b.sides))
    shared = a.shared_areas(b)
    cut_a = a.fields["cut"]
    cut_b = b.fields["cut"]
    iou = shared / (a.areas + b.areas - shared)
    inside = np.maximum(np.where(cut_a, shared / a.areas, 0), np.where(cut_b, shared / b.areas, 0))
    # The halves of one object lie side by side along the edge that parts them.
    along = np.where(cut_a & cut_b, (common / np.minimum(a.sides, b.sides)).max(axis=1), 0)
    same = (iou > _SAME_IOU) | (inside > _SAME_SHARE) | (along > _SAME_SHARE)
    pairs = np.flatnonzero(same & (a.classes == b.classes))
    pairs = pairs[np.argsort(-(iou + (inside + along) / 10)[pairs], kind="stable")]
    for side in (rows, columns):
        pairs = pairs[np.sort(np.unique(side[pairs], return_index=True)[1])]
    return np.column_stack([a.fields["number"][pairs], b.fields["number"][pairs]])


def _joined(
    members: dict[int, _Member],
    everything: Detections,
    homes: np.ndarray,
    group: np.ndarray,
    leaders: np.ndarray,
) -> np.ndarray:
    """The rows of all shapes, with each leader's grown around the other pieces of its object."""
    geometry = everything.geometry.copy()
    leader_of = np.full(len(group), -1)
    leader_of[group[leaders]] = np.flatnonzero(leaders)
    pieces = np.flatnonzero((leader_of[group] >= 0) & ~leaders)
    routes = np.column_stack([homes[pieces], homes[leader_of[group[pieces]]]])
    order = np.lexsort(routes.T)
    unique, starts = np.unique(routes[order][:, ::-1], axis=0, return_index=True)
    for (target, source), rows in zip(unique.tolist(), np.split(pieces[order], starts[1:])):
        leader = leader_of[group[rows]]
        carried = _carried(everything[rows], members[source].scene, members[target].scene)
        geometry[leader] = Shapes(geometry[leader]).enclosing(carried).geometry
    return geometry
