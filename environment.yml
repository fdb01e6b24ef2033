name: speckdet
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.13
  - detectron2=0.6
  - pytorch>=2.10
  - timm>=1
  - torchvision
  - pip
