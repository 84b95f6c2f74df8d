"""Choosing and summarising what a node sends. Pure: arrays and a random generator."""
