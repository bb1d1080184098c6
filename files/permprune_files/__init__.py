"""Reads files of models and of rows as people save them, for the command and the service."""
