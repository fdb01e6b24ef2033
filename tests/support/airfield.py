"""One large scene of airplanes, labelled in part or in full."""

from support import as_user

PLACES = as_user.grid(960, 60)
CORNER = [(x, y) for x, y in PLACES if x < 240 and y < 240]


def scene_with(folder, places, aoi=None, pixels=None):
    """One scene of 256 airplanes, of which those at `places` are labelled."""
    as_user.geotiff(folder / "scene.tif", as_user.apron(PLACES, 960) if pixels is None else pixels)
    classes = [{"class": "airplane"}] * len(places)
    as_user.polygons(folder / "labels.geojson", as_user.airplane_boxes(places), classes)
    if aoi:
        as_user.areas(folder / "aoi.geojson", labelled=aoi)
    return folder
