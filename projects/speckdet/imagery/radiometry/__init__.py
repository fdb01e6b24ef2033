"""A scene's bands, values and nodata."""
