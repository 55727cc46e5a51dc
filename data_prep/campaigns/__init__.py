"""Shared tasks: what each expects, and its submissions and their checks."""
