"""Bringing a plugin's files into a home and out of it. Nothing here runs plugin code."""
