"""Typed readers and writers for GQA's files."""
