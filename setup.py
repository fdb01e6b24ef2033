import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "projects/speckdet/__init__.py").read_text())

setup(
    name="speckdet",
    version=VERSION[0],
    description="Tiny object detection in satellite and aerial images, on Detectron2",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    package_dir={"": "projects"},
    packages=find_packages("projects"),
    package_data={"": ["configs/**/*.py", "page/*", "shipped/*", "*.safetensors", "py.typed"]},
    # Only training needs Detectron2 and torch, and pip can't supply them. The first is not on
    # PyPI, and the second must be the build that it was compiled against.
    install_requires=[
        "filelock>=3.12",
        "huggingface_hub>=0.24",
        "jinja2>=3.1",
        "matplotlib>=3.7",
        "msgspec>=0.18",
        "numpy>=1.26",
        "onnx>=1.16",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.8",
        "pillow>=10.1",
        "pyogrio>=0.9",
        "pyyaml>=6",
        "rasterio>=1.4",
        "rich>=13",
        "safetensors>=0.4",
        "shapely>=2.1",
        "starlette>=0.40",
        "uvicorn>=0.30",
    ],
    extras_require={
        "test": [
            "hypothesis",
            "mypy",
            "playwright",
            "pyproj",
            "pytest>=9",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": ["speckdet = speckdet.cli.main:main"],
        "speckdet.detectors": ["dcedet = dcedet", "dcn_yolo = dcn_yolo", "specknet = specknet"],
    },
)
