"""Tiny data sets on disk, with the same boxes in every format."""

import json

import numpy as np
import pyogrio.raw
import pyproj
import rasterio
import shapely
from PIL import Image

CLASSES = ["car", "ship"]
WIDTH, HEIGHT = 64, 48
UTM = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
#: split -> stem -> rows of class, x0, y0, x1, y1
SCENES = {
    "train": {
        "a": [(0, 4, 6, 12, 14), (1, 30, 20, 50, 30)],
        "b.v2": [(1, 10.5, 10, 12.5, 12)],
        "empty": [],
    },
    "val": {"c": [(0, 40, 8, 46, 17), (1, 2, 30, 20, 40)]},
}


def noise(seed, width=WIDTH, height=HEIGHT, bands=3):
    seed = list(seed.encode()) if isinstance(seed, str) else seed
    return np.random.default_rng(seed).integers(256, size=(height, width, bands), dtype=np.uint8)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(path.stem) if pixels is None else pixels).save(path, **options)
    return path


def write_raster(path, pixels, crs="EPSG:32633", transform=UTM, stating=None, **profile):
    """`stating` has attributes to set, such as descriptions and scales."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = pixels.shape
    shape = {"width": width, "height": height, "count": count, "dtype": pixels.dtype}
    with rasterio.open(path, "w", crs=crs, transform=transform, **shape, **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
        for name, value in (stating or {}).items():
            setattr(file, name, value)
    return path


def features(properties, boxes=None):
    """GeoJSON in UTM, by default with a row of small boxes."""
    boxes = boxes or [
        (500010 + 20 * i, 3999950, 500020 + 20 * i, 3999960) for i in range(len(properties))
    ]
    return {
        "type": "FeatureCollection",
        "crs": {"type": "name", "properties": {"name": "EPSG:32633"}},
        "features": [
            {
                "type": "Feature",
                "properties": values,
                "geometry": shapely.box(*box).__geo_interface__,
            }
            for values, box in zip(properties, boxes)
        ],
    }


def each(scenes):
    return [(split, stem, rows) for split, held in scenes.items() for stem, rows in held.items()]


def coco_document(images, first_id=1):
    boxes = [(number, row) for number, rows in enumerate(images.values(), first_id) for row in rows]
    return {
        "images": [
            {"id": number, "file_name": f"{stem}.png", "width": WIDTH, "height": HEIGHT}
            for number, stem in enumerate(images, first_id)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": k + first_id,
                "bbox": [x0, y0, x1 - x0, y1 - y0],
            }
            for number, (image, (k, x0, y0, x1, y1)) in enumerate(boxes, first_id)
        ],
        "categories": [{"id": k, "name": name} for k, name in enumerate(CLASSES, first_id)],
    }


def write_coco(root, scenes=SCENES, name="instances_{}.json", first_id=1):
    for split, stem, _ in each(scenes):
        write_image(root / "images" / split / f"{stem}.png")
    for split, images in scenes.items():
        write(root / "annotations" / name.format(split), coco_document(images, first_id))
    return root


def yolo_text(rows):
    return "".join(
        f"{k} {(x0 + x1) / 2 / WIDTH:.6f} {(y0 + y1) / 2 / HEIGHT:.6f} "
        f"{(x1 - x0) / WIDTH:.6f} {(y1 - y0) / HEIGHT:.6f}\n"
        for k, x0, y0, x1, y1 in rows
    )


def write_yolo(root, scenes=SCENES):
    write(root / "classes.txt", "car\nship\n")
    for split, stem, rows in each(scenes):
        write_image(root / "images" / split / f"{stem}.png")
        write(root / "labels" / split / f"{stem}.txt", yolo_text(rows))
    return root


def write_dota(root, scenes=SCENES):
    for split, stem, rows in each(scenes):
        write_image(root / split / "images" / f"{stem}.png")
        # A diamond, whose enclosing box is the box.
        lines = [
            f"{x0} {(y0 + y1) / 2} {(x0 + x1) / 2} {y0} "
            f"{x1} {(y0 + y1) / 2} {(x0 + x1) / 2} {y1} {CLASSES[k]} 0\n"
            for k, x0, y0, x1, y1 in rows
        ]
        write(
            root / split / "labelTxt" / f"{stem}.txt", "imagesource:x\ngsd:0.5\n" + "".join(lines)
        )
    return root


def write_visdrone(root, scenes=SCENES):
    write(root / "classes.txt", "car\nship\n")
    for split, stem, rows in each(scenes):
        folder = root / f"VisDrone2019-DET-{split}"
        write_image(folder / "images" / f"{stem}.png")
        lines = [f"{x0},{y0},{x1 - x0},{y1 - y0},1,{k + 1},0,0\n" for k, x0, y0, x1, y1 in rows]
        write(folder / "annotations" / f"{stem}.txt", "".join(lines))
    return root


def voc_text(rows, difficult=0):
    objects = "".join(
        f"<object><name>{CLASSES[k]}</name><difficult>{difficult}</difficult>\n<bndbox>"
        f"<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for k, x0, y0, x1, y1 in rows
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n{size}\n{objects}</annotation>\n"


def write_voc(root, scenes=SCENES):
    for _, stem, rows in each(scenes):
        write_image(root / "JPEGImages" / f"{stem}.png")
        write(root / "Annotations" / f"{stem}.xml", voc_text(rows))
    for split, images in scenes.items():
        write(root / "ImageSets/Main" / f"{split}.txt", "\n".join(images) + "\n")
    return root


def write_csv(root, scenes=SCENES):
    for split, stem, _ in each(scenes):
        write_image(root / "images" / split / f"{stem}.png")
    for split, images in scenes.items():
        lines = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
        for stem, rows in images.items():
            cells = [",".join(map(str, [CLASSES[k], *box])) for k, *box in rows] or [",,,,"]
            lines += [f"{stem}.png,{WIDTH},{HEIGHT},{own}" for own in cells]
        write(root / f"{split}_labels.csv", "\n".join(lines) + "\n")
    return root


def write_labelme(root, scenes=SCENES):
    for split, stem, rows in each(scenes):
        write_image(root / split / f"{stem}.png")
        shapes = [
            {"label": CLASSES[k], "points": [[x1, y0], [x0, y1]], "shape_type": "rectangle"}
            for k, x0, y0, x1, y1 in rows
        ]
        about = {"imagePath": f"{stem}.png", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write(root / split / f"{stem}.json", {"shapes": shapes, **about})
    return root


def write_cvat(root, scenes=SCENES):
    for split, images in scenes.items():
        text = ""
        for stem, rows in images.items():
            write_image(root / "images" / split / f"{stem}.png")
            boxes = "".join(
                f'<box label="{CLASSES[k]}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>\n'
                for k, x0, y0, x1, y1 in rows
            )
            text += (
                f'<image name="{stem}.png" width="{WIDTH}" height="{HEIGHT}">\n{boxes}</image>\n'
            )
        write(root / f"{split}.xml", f"<annotations>\n{text}</annotations>\n")
    return root


def studio_task(name, rows, **value):
    results = [
        {
            "original_width": WIDTH,
            "original_height": HEIGHT,
            "value": {
                "x": 100 * x0 / WIDTH,
                "y": 100 * y0 / HEIGHT,
                "width": 100 * (x1 - x0) / WIDTH,
                "height": 100 * (y1 - y0) / HEIGHT,
                "rectanglelabels": [CLASSES[k]],
                **value,
            },
        }
        for k, x0, y0, x1, y1 in rows
    ]
    return {
        "data": {"image": f"/data/upload/1/8f3a09bc-{name}"},
        "annotations": [{"result": results}],
    }


def write_labelstudio(root, scenes=SCENES):
    for split, stem, _ in each(scenes):
        write_image(root / "images" / split / f"{stem}.png")
    for split, images in scenes.items():
        write(
            root / f"{split}.json",
            [studio_task(f"{stem}.png", rows) for stem, rows in images.items()],
        )
    return root


def write_vector(root, scenes=SCENES, suffix=".geojson", crs="EPSG:4326"):
    """One file for all scenes, which lie side by side in UTM."""
    project = pyproj.Transformer.from_crs("EPSG:32633", crs, always_xy=True).transform
    shapes, names = [], []
    for number, (split, stem, rows) in enumerate(each(scenes)):
        transform = rasterio.Affine(0.5, 0, UTM.c + 50 * number, 0, -0.5, UTM.f)
        write_raster(root / split / f"{stem}.tif", noise(stem), transform=transform)
        for k, x0, y0, x1, y1 in rows:
            corners = [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
            shapes.append(
                shapely.MultiPolygon(
                    [
                        shapely.Polygon(
                            [project(transform.c + x / 2, transform.f - y / 2) for x, y in corners]
                        )
                    ]
                )
            )
            names.append(CLASSES[k])
    path = str(root / f"labels{suffix}")
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        [np.array(names, object)],
        ["Class"],
        geometry_type="MultiPolygon",
        crs=crs,
    )
    return root


def contents(dataset):
    """A data set in the form of SCENES."""
    return {
        split: {
            sample.path.stem: [
                (CLASSES.index(dataset.classes[k].lower()), *box)
                for k, box in zip(sample.labels.classes, sample.labels.boxes.tolist())
            ]
            for sample in dataset.split(split)
        }
        for split in dataset.splits
    }


def problems(dataset):
    return [(problem.severity, problem.kind) for problem in dataset.problems]
