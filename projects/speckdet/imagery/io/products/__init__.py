"""Scenes as their makers deliver them: band files, Sentinel-2 products and STAC items."""
