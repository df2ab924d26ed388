"""Catalogs of skill packages, and the installing and publishing of those packages."""
