"""Opening a scene, from a file, an array, a URL or a product."""
