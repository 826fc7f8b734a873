"""Manifests: reads files into objects as kubectl would, and keeps each one's file and line."""
