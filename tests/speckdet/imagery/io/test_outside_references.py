"""A file that is found can name no other file and no URL. One that the user names can."""

import os
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil

from speckdet.imagery.io.opening import open_scene
from support import as_user, drawn
from support.datasets import features, write, write_image, write_raster


def vrt(source, bands=3, extra=""):
    rows = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource><SourceFilename>{source}'
        f"</SourceFilename><SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band in range(1, bands + 1)
    )
    return f'<VRTDataset rasterXSize="300" rasterYSize="300">{extra}{rows}</VRTDataset>'


def labelled(folder):
    write(folder / "a.txt", "0 .5 .5 .1 .1")
    write(folder / "classes.txt", "airplane")
    return folder


def test_image_that_names_another_file(cli, tmp_path):
    private = write_image(tmp_path / "private.png", drawn.apron())
    write(labelled(tmp_path / "set") / "a.png", vrt(private))
    assert (
        "a.png: not an image"
        in cli(
            "eval", "airplanes", "--data", tmp_path / "set", "--output", tmp_path / "out", status=1
        ).err
    )
    assert not (tmp_path / "out/report.html").exists()
    named = write(tmp_path / "mine.vrt", vrt(private))
    assert cli("predict", "airplanes", named, "--output", tmp_path / "out", "--json").json[
        "counts"
    ] == {"airplane": as_user.count(private)}
    (tmp_path / "set/a.png").unlink()
    (tmp_path / "set/a.png").symlink_to(private)
    assert cli("check", tmp_path / "set", "--json").json["images"] == 1


def image_as_text(folder, url):
    write(labelled(folder) / "a.tif", vrt(f"/vsicurl/{url}/a.tif"))


def side_file(suffix):
    def make(folder, url):
        write_image(labelled(folder) / "a.png", drawn.apron())
        flags = '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
        write(folder / f"a.png{suffix}", vrt(f"/vsicurl/{url}/a.tif", 1, flags))

    return make


def overview_tag(folder, url):
    write_image(labelled(folder) / "a.png", drawn.apron())
    item = f'<MDI key="OVERVIEW_FILE">/vsicurl/{url}/a.tif</MDI>'
    tag = f'<Metadata domain="OVERVIEWS">{item}</Metadata>'
    write(folder / "a.png.aux.xml", f"<PAMDataset>{tag}</PAMDataset>")


def vector(name, content):
    def make(folder, url):
        write_raster(folder / "scene.tif", drawn.apron(), transform=drawn.METRE)
        write(folder / name, content(url))

    return make


def ogr_vrt(url):
    layer = f'<OGRVRTLayer name="a"><SrcDataSource>{url}/a.geojson</SrcDataSource></OGRVRTLayer>'
    return f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"


def with_crs(kind, key):
    return lambda url: (
        features([{"class": "airplane"}])
        | {"crs": {"type": kind, "properties": {key: f"{url}/crs"}}}
    )


SETS = {
    "image": image_as_text,
    "mask": side_file(".msk"),
    "overviews": side_file(".ovr"),
    "overview tag": overview_tag,
    **{suffix: vector(f"a{suffix}", ogr_vrt) for suffix in (".gpkg", ".shp", ".geojson")},
    "crs link": vector("a.geojson", with_crs("link", "href")),
    "crs url": vector("a.geojson", with_crs("URL", "url")),
    "crs name": vector("a.geojson", with_crs("name", "name")),
}


@pytest.mark.parametrize("name", SETS)
def test_no_command_fetches_what_the_data_names(name, cli, server, tmp_path):
    data = tmp_path / "set"
    SETS[name](data, server.url)
    cli("check", data, status=1)
    cli("train", "--data", data, "--output", tmp_path / "run", status=1)
    cli("eval", "airplanes", "--data", data, status=1)
    cli(
        "predict",
        "airplanes",
        data,
        "--output",
        tmp_path / "out",
        status=int(not (data / "scene.tif").exists()),
    )
    assert server.requests() == []


def test_a_cog_by_url(airplanes, cli, server, tmp_path):
    plain = write_raster(
        tmp_path / "plain.tif", np.tile(drawn.apron(), (5, 5, 1)), transform=drawn.METRE
    )
    rasterio.shutil.copy(plain, server.folder / "a.tif", driver="COG", overviews="NONE")
    expected = airplanes(plain)
    for mode in ("plain", "busy"):
        np.testing.assert_equal(vars(airplanes(f"{server.url}/{mode}/a.tif")), vars(expected))
    assert len(expected) > 100 and any("bytes=" in request for request in server.requests())
    urls = [f"{server.url}/{mode}/a.tif?key=secret" for mode in ("cut", "whole")]
    result = cli("predict", "airplanes", *urls, "--output", tmp_path / "out", "--json", status=1)
    cut, whole = result.json["images"]
    assert "could not be read" in cut["error"] and whole["counts"] == {"airplane": len(expected)}
    written = b"".join(path.read_bytes() for path in tmp_path.glob("out/**/*.*json"))
    assert "secret" not in result.out + result.err and b"secret" not in written


@pytest.mark.parametrize(("own", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_onnx_runtime_is_told_not_to_report_before_it_loads(own, expected, tmp_path):
    """A stand-in takes its place, so that the real one never loads untold."""
    write(
        tmp_path / "onnxruntime.py",
        "import os; print(os.environ.get('ORT_DISABLE_TELEMETRY')); os._exit(0)",
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ORT_")}
    command = [
        sys.executable,
        "-u",
        "-c",
        "import speckdet; speckdet.Detector.load('airplanes', 'cpu')",
    ]
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=environment | own, text=True).strip()
        == expected
    )


def test_a_crs_that_names_a_grid_by_url_is_not_used(tmp_path):
    write(tmp_path / "a.pgw", "1\n0\n0\n-1\n500000.5\n3999999.5\n")
    crs = rasterio.crs.CRS.from_proj4(
        "+proj=utm +zone=33 +ellps=intl +nadgrids=http://127.0.0.1:9/g.tif"
    )
    write(tmp_path / "a.prj", crs.to_wkt())
    scene = open_scene(write_image(tmp_path / "a.png"))
    assert scene.ground is None and "names a grid file" in scene.georeferencing_fault
