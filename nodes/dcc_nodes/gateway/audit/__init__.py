"""The record of every call, and the ways to read it."""
