"""Runs one tool or workflow on many scene files, as Dask tasks."""
