"""Decides whether new pods serve as well as old ones. Everything here is a pure rule."""
