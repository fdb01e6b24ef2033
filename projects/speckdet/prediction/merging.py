"""One layer from several scenes of one date, in which each object stands once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import between, moved, neighbours, outline
from speckdet.imagery.scene import Scene, Window
from speckdet.model_files.info import ModelInfo
from speckdet.prediction.result import SceneDetections
from speckdet.structures.detections import Detections
from speckdet.structures.groups import groups
from speckdet.structures.shapes import Shapes

#: In px. A box this near to its scene's edge may be cut by it.
_EDGE = 2.0
#: Two whole boxes are one object from this IoU on, and a cut one from this share inside another.
_SAME_IOU, _SAME_SHARE = 0.3, 0.5
#: A score this near to its threshold may be under it in another scene.
_MARGINAL = 0.08
_BLOCK = 512
#: Points are merged as squares of this share of the size that their model learned them at.
_POINT_SHARE = 0.7


_SCRATCH = {"number", "cut", "doubtful", "depth"}


class _Member(NamedTuple):
    scene: Scene
    found: Detections  # with `number` among all, and whether each is `cut` or `doubtful`


def merge_scenes(
    parts: Sequence[SceneDetections], thresholds: Sequence[float], info: ModelInfo
) -> list[SceneDetections]:
    """Each scene keeps the objects that it shows best. One that all have cut is joined."""
    starts = np.cumsum([0, *(len(part.found) for part in parts)])
    members = [_member(part, start, thresholds, info) for part, start in zip(parts, starts)]
    scenes = [part.scene for part in parts]
    links = [np.zeros((0, 2), int)]
    pairs = [(a, b) for a, b in neighbours(scenes, scenes, margin=_EDGE) if a != b]
    links += [_links(members[a], members[b]) for a, b in pairs if a < b]
    group = groups(starts[-1], np.vstack(links))
    everything = Detections.join([member.found for member in members])
    cut = everything.fields["cut"]
    depth = everything.fields["depth"]
    # The best of a group is whole, and far from its scene's edge.
    order = np.lexsort((-everything.scores, -depth, cut, group))
    kept = np.zeros(len(group), bool)
    kept[order[np.unique(group[order], return_index=True)[1]]] = True
    alone = np.bincount(group, minlength=len(group))[group] == 1
    for a, b in pairs:
        found = members[a].found
        found = found[found.fields["doubtful"] & alone[found.fields["number"]]]
        kept[found.fields["number"][_seen_better(found, scenes[a], scenes[b])]] = False
    geometry = _joined(members, everything, group, kept & cut & ~alone)
    own = {name: everything.fields[name] for name in everything.fields.keys() - _SCRATCH}
    merged = Detections(geometry, **own).as_kind(info.shape).rounded()
    return [
        part._replace(found=merged[a:b][kept[a:b]]) for part, a, b in zip(parts, starts, starts[1:])
    ]


def _member(
    part: SceneDetections, start: int, thresholds: Sequence[float], info: ModelInfo
) -> _Member:
    scene, found, _ = part
    zoom = max(scene.resolution) / info.resolution if scene.resolution and info.resolution else 1
    found = found.sized(_POINT_SHARE * info.largest_side / (zoom * info.zoom))
    cut = _depth(found.corners, scene).min(axis=1) < _EDGE
    marginal = found.scores < np.asarray(thresholds)[found.classes] + _MARGINAL
    depth = _depth(found.centres, scene)
    return _Member(
        scene,
        found.with_fields(
            number=start + np.arange(len(found)), cut=cut, doubtful=cut | marginal, depth=depth
        ),
    )


def _depth(points: np.ndarray, scene: Scene) -> np.ndarray:
    """How far inside the scene they lie, in px."""
    return np.minimum(points, [scene.width, scene.height] - points).min(axis=-1)


def _near(member: _Member, other: Scene) -> Detections:
    """Those that may reach into the other scene."""
    found = member.found
    reach = found.sides.max(initial=0) + 2 * _EDGE
    return found.centred_in(moved(outline(other), other, member.scene).buffer(reach))


def _carried(found: Detections, source: Scene, target: Scene) -> Detections:
    """In the target's pixels. Over so little ground, the mapping is one matrix and a shift."""
    middle = found.centres.mean(axis=0)
    origin, *steps = between(middle + np.array([[0, 0], [1, 0], [0, 1]]), source, target)
    turned = found.transform_inscribed(np.column_stack([*(np.array(steps) - origin), [0, 0]]))
    return turned.centred_on(between(found.centres, source, target))


def _links(first: _Member, second: _Member) -> np.ndarray:
    """(N, 2) numbers of detections that are one object. Each is in at most one pair."""
    if not (len(first.found) and len(second.found)):
        return np.zeros((0, 2), int)
    own = _near(first, second.scene)
    other = _near(second, first.scene)
    if not (len(own) and len(other)):
        return np.zeros((0, 2), int)
    other = _carried(other, second.scene, first.scene)
    rows, columns, _ = own.grown(2 * _EDGE).overlaps(other)
    a, b = own[rows], other[columns]
    common = (a.sides + b.sides) / 2 - abs(a.centres - b.centres)
    common = np.minimum(common, np.minimum(a.sides, b.sides))
    shared = a.shared_areas(b)
    cut_a = a.fields["cut"]
    cut_b = b.fields["cut"]
    iou = shared / (a.areas + b.areas - shared)
    inside = np.maximum(shared / a.areas * cut_a, shared / b.areas * cut_b)
    # The halves of one object lie side by side along the edge that parts them.
    along = (common / np.minimum(a.sides, b.sides)).max(axis=1) * (cut_a & cut_b)
    same = (iou > _SAME_IOU) | (inside > _SAME_SHARE) | (along > _SAME_SHARE)
    pairs = np.flatnonzero(same & (a.classes == b.classes))
    pairs = pairs[np.argsort(-(iou + (inside + along) / 10)[pairs], kind="stable")]
    for side in (rows, columns):
        pairs = pairs[np.sort(np.unique(side[pairs], return_index=True)[1])]
    return np.column_stack([a.fields["number"][pairs], b.fields["number"][pairs]])


def _seen_better(found: Detections, scene: Scene, other: Scene) -> np.ndarray:
    """Which of these lie well inside the other scene, which found nothing there.

    To keep whatever either of two scenes finds would count the doubtful ones twice as often.
    """
    own = scene.resolution
    others = other.resolution
    if not len(found) or not (own and others) or max(others) > 1.25 * max(own):
        return np.zeros(len(found), bool)
    points = between(found.centres, scene, other)
    better = _depth(points, other) * max(others) > (
        found.fields["depth"] + found.sides.max(axis=1) * found.fields["cut"] / 2
    ) * max(own)
    blocks = defaultdict(list)
    for row in np.flatnonzero(better).tolist():
        blocks[tuple(points[row].astype(int) // _BLOCK * _BLOCK)].append(row)
    with other:
        for (x, y), rows in blocks.items():
            try:
                valid = other.read(
                    Window(x, y, _BLOCK, _BLOCK).grown(0, other.width, other.height),
                    other.bands[:4],
                ).valid
            except SpeckDetError:
                valid = np.zeros((_BLOCK, _BLOCK), bool)
            if valid is not None:
                columns, lines = (points[rows].astype(int) - [x, y]).T
                better[rows] = valid[lines, columns]
    return better


def _joined(
    members: Sequence[_Member], everything: Detections, group: np.ndarray, leaders: np.ndarray
) -> np.ndarray:
    """The rows of all shapes, with each leader's grown around the other pieces of its object."""
    geometry = everything.geometry.copy()
    homes = np.repeat(np.arange(len(members)), [len(member.found) for member in members])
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
