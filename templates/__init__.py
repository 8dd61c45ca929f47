"""Jinja2 templates, installed as `blueprint.templates`."""
