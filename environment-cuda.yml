# For an NVIDIA GPU. Detectron2's CPU build has the same build number, so it must be ruled out.
name: speckdet
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.13
  - detectron2 0.6.* cuda*
  - pytorch >=2.10 cuda*
  - timm>=1
  - torchvision
  - pip
