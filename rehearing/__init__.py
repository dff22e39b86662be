"""Replay what a tool-calling agent did against a new version, and learn what breaks."""
