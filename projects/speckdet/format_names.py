"""The formats by their names on the command line, whose --help can't wait for their code."""

LABEL_FORMATS = ("coco", "yolo", "voc", "dota", "visdrone", "vector")
#: With the suffix of each one's file.
OUTPUT_FORMATS = {
    "geojson": ".geojson",
    "json": ".json",
    "gpkg": ".gpkg",
    "csv": ".csv",
    "coco": ".coco.json",
}
