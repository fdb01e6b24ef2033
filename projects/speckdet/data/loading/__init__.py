"""The mapper for Detectron2's own loaders. SpeckDet's loader is in `speckdet.loading`."""
