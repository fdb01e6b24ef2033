"""Finding, loading and overriding LazyConfig files."""
