# For a machine with no NVIDIA GPU. With one, use environment-cuda.yml.
name: speckdet
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.13
  - detectron2 0.6.* cpu*
  - pytorch>=2.10
  - timm>=1
  - torchvision
  - pip
